-- +goose Up

-- How long purge keeps rows. Only an explicit setting changes a value. A new
-- database gets the defaults once it is migrated. An upgraded one starts with no
-- rows, since its retentions are unknown, and without its row nothing is deleted.
CREATE TABLE amends.retentions (
    name        text COLLATE "C" PRIMARY KEY,
    retention   interval NOT NULL CHECK (retention >= '0'),
    update_time timestamptz NOT NULL DEFAULT statement_timestamp()
);

-- A table in a publication needs a replica identity before a row can be deleted.
-- The history needs a key for it, as a subscriber cannot compare json columns.
-- One message settles for one consumer at most once in a statement.
DROP INDEX amends.history_message;
CREATE UNIQUE INDEX history_message ON amends.history (message_id, consumer, settle_time);
ALTER TABLE amends.history REPLICA IDENTITY USING INDEX history_message;
ALTER TABLE amends.unrouted REPLICA IDENTITY FULL;

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 9, 4);
