-- +goose Up

-- The rows of one change to many messages share a batch. All but the first follow it,
-- and the list of actions leaves those out.
ALTER TABLE amends.actions ADD COLUMN batch uuid, ADD COLUMN follows boolean NOT NULL DEFAULT false;
CREATE INDEX actions_listed ON amends.actions (id) WHERE NOT follows;
CREATE INDEX actions_batch ON amends.actions (batch, id) WHERE batch IS NOT NULL;

-- When the row got its verdict. It is NULL where that was within moments of create_time.
ALTER TABLE amends.inbox ADD COLUMN verdict_time timestamptz;

-- Once a verdict is stored, failures and error are its handler's. The consumer's are kept here.
ALTER TABLE amends.outbox ADD COLUMN consumer_failures integer, ADD COLUMN consumer_error text;
ALTER TABLE amends.history ADD COLUMN consumer_failures integer, ADD COLUMN consumer_error text;

-- The types whose rejections a running service has found waiting, with no handler of its own.
CREATE TABLE amends.missing_handlers (
    type      text COLLATE "C" PRIMARY KEY,
    seen_time timestamptz NOT NULL
);

-- What a search for a LIKE pattern reads of a message: its texts in lower case, with no
-- white space. The id counts only if the pattern could be eight or more characters of
-- one, or a search for a short number would find ids by chance.
CREATE FUNCTION amends.search_text(pattern text, id uuid, type text, key text, correlation_id text,
                                   error text, reason text, payload json) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN replace(replace(replace(replace(lower(concat_ws(chr(1),
    CASE WHEN pattern ~ '^%[0-9a-f-]{8,}%$' THEN id END, type, key, correlation_id, error, reason, payload) COLLATE "C"),
    ' ', ''), chr(9), ''), chr(10), ''), chr(13), '');

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 17, 4);
