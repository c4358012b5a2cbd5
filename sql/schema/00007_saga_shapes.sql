-- +goose Up

-- The steps, or the states and transitions, of a version. It never changes once
-- it is set. It is NULL where only the first release has registered the version.
ALTER TABLE amends.saga_definitions ADD COLUMN shape jsonb;

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 7, 4);
