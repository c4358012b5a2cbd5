-- +goose Up

-- A schedule sends one message at each tick of its expression. The transaction that
-- sends a tick also advances next_time, so no tick is sent twice.
CREATE TABLE amends.schedules (
    name      text COLLATE "C" PRIMARY KEY,
    cron      text NOT NULL,
    -- After downtime, send every missed tick and not only the latest.
    catch_up  boolean NOT NULL DEFAULT false,
    consumer  text COLLATE "C" NOT NULL,
    type      text COLLATE "C" NOT NULL,
    payload   json NOT NULL,
    headers   jsonb,
    paused    boolean NOT NULL DEFAULT false,
    -- The earliest tick that has not been sent.
    next_time timestamptz NOT NULL CHECK (isfinite(next_time)),
    -- When a message was last sent.
    last_time timestamptz,
    -- Why the tick at next_time could not be sent.
    error     text
);
CREATE INDEX schedules_due ON amends.schedules (next_time) WHERE NOT paused;

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 15, 4);
