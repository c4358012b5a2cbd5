-- +goose Up

-- The types that some process has an OnApplied handler for. An applied message
-- of such a type waits for that handler, whoever sent it.
CREATE TABLE amends.applied_handlers (
    type        text COLLATE "C" PRIMARY KEY,
    create_time timestamptz NOT NULL DEFAULT statement_timestamp()
);

-- The code of the reply that made the message dead, as docs/protocol.md lists them.
ALTER TABLE amends.outbox ADD COLUMN error_code text COLLATE "C";

-- The first release stored only its own fixed text for this cause.
UPDATE amends.outbox SET error_code = 'below_horizon'
WHERE state = 'dead'
  AND error ~ ('^the message''s time [0-9TZ:.-]+ is below the consumer''s purge horizon [0-9TZ:.-]+, so whether it was '
               'applied is no longer known: find out, and record it with `worker messages resolve`$');

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 6, 4);
