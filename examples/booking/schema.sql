-- Run this as the database's owner, after "worker migrate". The service connects as booking_app.

CREATE TABLE tenants (name text PRIMARY KEY);
INSERT INTO tenants VALUES ('alpine'), ('harbour');

CREATE TABLE bookings (
	id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	tenant text NOT NULL REFERENCES tenants DEFAULT current_setting('app.tenant'),
	room   text NOT NULL,
	night  date NOT NULL,
	email  text NOT NULL,
	mail   text NOT NULL DEFAULT 'pending',
	past   boolean NOT NULL DEFAULT false,
	UNIQUE (tenant, room, night)
);
ALTER TABLE bookings ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_tenant ON bookings USING (tenant = current_setting('app.tenant'));

GRANT USAGE ON SCHEMA public TO booking_app;
GRANT SELECT ON tenants TO booking_app;
GRANT SELECT, INSERT, UPDATE ON bookings TO booking_app;

GRANT USAGE ON SCHEMA amends TO booking_app;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA amends TO booking_app;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA amends TO booking_app;
