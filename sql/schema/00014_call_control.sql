-- +goose Up

-- A call's handler may ask to be run again later. The row then stays leased until that
-- time. Both columns count only while retry_time equals lease_time, so a new lease
-- voids them, whichever release takes it.
ALTER TABLE amends.inbox
    ADD COLUMN retry_time timestamptz,
    -- No run of the call so far can have had an effect, so a revoke may reject it.
    ADD COLUMN no_effect  boolean;

-- A row for each type whose handler has a rate limit.
CREATE TABLE amends.rate_limits (
    consumer  text COLLATE "C",
    type      text COLLATE "C",
    -- When a replica last got a turn to run the handler.
    turn_time timestamptz NOT NULL DEFAULT 'epoch',
    -- The frames that got the latest turns, and at the same positions their replicas.
    frames    uuid[] NOT NULL DEFAULT '{}',
    replicas  uuid[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (consumer, type)
) WITH (fillfactor = 20);

-- The time that a message was delayed until, from which its age counts. due_time
-- does not keep it, since each retry changes that.
ALTER TABLE amends.outbox ADD COLUMN not_before timestamptz;
UPDATE amends.outbox SET not_before = due_time
WHERE state = 'pending' AND attempt = 0 AND failures = 0 AND due_time > statement_timestamp();

-- A trigger covers every sender, of any release. It fires only for a delayed message.
-- +goose StatementBegin
CREATE FUNCTION amends.keep_not_before() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.not_before := NEW.due_time;
    RETURN NEW;
END
$$;
-- +goose StatementEnd
CREATE TRIGGER keep_not_before BEFORE INSERT ON amends.outbox
    FOR EACH ROW WHEN (NEW.due_time > NEW.update_time) EXECUTE FUNCTION amends.keep_not_before();

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 14, 4);
