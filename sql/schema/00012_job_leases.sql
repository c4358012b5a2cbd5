-- +goose Up

-- A one-off run of a job holds a row here, and renews it while it works. It is a row
-- and not an advisory lock, because a pooler does not keep a client on one session.
CREATE TABLE amends.job_leases (
    name       text COLLATE "C" PRIMARY KEY,
    holder     uuid NOT NULL,
    renew_time timestamptz NOT NULL
);

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 12, 4);
