-- +goose Up

-- These are columns of existing tables, so that roles need no new grants.
ALTER TABLE amends.identity
    -- The database that the identity belongs to. A dump carries these values into
    -- a database that has other ones. NULL until they are first stored.
    ADD COLUMN system_identifier bigint,
    ADD COLUMN database_oid      oid,
    -- When this database heard its original, and so was recorded as a copy.
    ADD COLUMN copy_time         timestamptz,
    -- When another live server last claimed this identity.
    ADD COLUMN duplicate_time    timestamptz,
    -- The latest frame that was refused because it named another database.
    ADD COLUMN refused_time      timestamptz,
    ADD COLUMN refused_consumer  text,
    ADD COLUMN refused_source    uuid,
    ADD COLUMN refused_recipient uuid;

ALTER TABLE amends.consumers
    -- The identity of the consumer's database. NULL until one states it.
    ADD COLUMN paired_with uuid,
    -- The latest other database that answered under the consumer's name.
    ADD COLUMN other_identity uuid,
    ADD COLUMN other_time     timestamptz;

-- The server's system identifier, or NULL for a role that may not read it.
-- +goose StatementBegin
CREATE FUNCTION amends.system_identifier() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE') THEN
        RETURN (SELECT system_identifier FROM pg_catalog.pg_control_system());
    END IF;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- A database that is in use stores its values now. A new one stores them when it
-- first runs, so that databases made from an unused template start at once.
UPDATE amends.identity
SET system_identifier = amends.system_identifier(),
    database_oid = (SELECT oid FROM pg_database WHERE datname = current_database())
WHERE EXISTS (SELECT FROM amends.consumers) OR EXISTS (SELECT FROM amends.sources);

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 8, 4);
