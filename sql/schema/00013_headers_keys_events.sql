-- +goose Up

-- Headers, idempotency keys, and events that are kept for a later consumer.

ALTER TABLE amends.outbox
    ADD COLUMN headers jsonb,
    -- The latest attempt whose frame carried the headers.
    ADD COLUMN headers_attempt integer,
    -- When an event was published. A command has none, and a backfill keeps it.
    ADD COLUMN publish_time timestamptz,
    -- The first release's relay would send the message without its headers. This
    -- fails its claim, which leaves the message to a newer relay.
    ADD CONSTRAINT headers_need_a_newer_relay CHECK (headers IS NULL OR attempt <= coalesce(headers_attempt, 0));
ALTER TABLE amends.history ADD COLUMN headers jsonb, ADD COLUMN publish_time timestamptz;
ALTER TABLE amends.sagas ADD COLUMN headers jsonb;

-- The first release stored no payload here.
ALTER TABLE amends.unrouted
    ADD COLUMN key            text COLLATE "C",
    ADD COLUMN correlation_id text,
    ADD COLUMN not_before     timestamptz,
    ADD COLUMN deadline       timestamptz,
    ADD COLUMN headers        jsonb,
    ADD COLUMN payload        json;
-- A subscriber cannot compare json columns, so the replica identity needs a key.
CREATE UNIQUE INDEX unrouted_message ON amends.unrouted (message_id);
ALTER TABLE amends.unrouted REPLICA IDENTITY USING INDEX unrouted_message;

-- Messages from before this migration have no publish_time. Those that match a route
-- of that time count as events. Later routes have NULL here.
ALTER TABLE amends.routes ADD COLUMN upgrade_time timestamptz DEFAULT now();
ALTER TABLE amends.routes ALTER COLUMN upgrade_time DROP DEFAULT;

-- The types that an operator has unrouted. A service's own declaration does not route them again.
ALTER TABLE amends.consumers ADD COLUMN unrouted_types text[] NOT NULL DEFAULT '{}';

CREATE TABLE amends.idempotency_keys (
    -- Empty for an event.
    consumer    text COLLATE "C",
    key         text COLLATE "C",
    message_id  uuid NOT NULL,
    -- See amends.message_digest.
    digest      bytea NOT NULL,
    create_time timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (consumer, key)
);
CREATE INDEX idempotency_keys_created ON amends.idempotency_keys (create_time);

-- Every role that may send can use keys through this view, with no grant of its own.
-- Any other role sees no row, and can add none.
CREATE VIEW amends.sender_keys WITH (security_barrier) AS
SELECT consumer, key, message_id, digest FROM amends.idempotency_keys WHERE has_table_privilege('amends.outbox'::regclass, 'INSERT')
WITH CHECK OPTION;
GRANT SELECT, INSERT ON amends.sender_keys TO PUBLIC;

-- amends.message_digest ignores a payload's spacing and the order of its fields,
-- unless jsonb cannot hold the payload.
-- +goose StatementBegin
CREATE FUNCTION amends.message_digest(type text, payload json) RETURNS bytea LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN sha256(textsend(to_json(type)::text || payload::jsonb::text));
EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
    RETURN sha256(textsend(to_json(type)::text || payload::text));
END
$$;
-- +goose StatementEnd

-- amends.use_key stores an idempotency key for a new message, and returns the id of the
-- key's first message and whether that has the same digest. It returns NULLs if the first
-- message was committed after this transaction's snapshot.
-- +goose StatementBegin
CREATE FUNCTION amends.use_key(for_consumer text, the_key text, new_id uuid, new_digest bytea, OUT first_id uuid, OUT same boolean)
LANGUAGE plpgsql AS $$
DECLARE
    sees_commits boolean := current_setting('transaction_isolation') IN ('read committed', 'read uncommitted');
BEGIN
    -- The insert comes first, since a serializable read would conflict with other keys.
    -- The loop repeats only if a purge deletes the key between the two statements.
    LOOP
        IF sees_commits THEN
            INSERT INTO amends.sender_keys VALUES (for_consumer, the_key, new_id, new_digest) ON CONFLICT DO NOTHING;
            EXIT WHEN FOUND;
        ELSE
            -- ON CONFLICT would fail the transaction on a row that it cannot see.
            BEGIN
                INSERT INTO amends.sender_keys VALUES (for_consumer, the_key, new_id, new_digest);
                EXIT;
            EXCEPTION WHEN unique_violation THEN
            END;
        END IF;
        IF NOT has_table_privilege('amends.outbox', 'INSERT') THEN
            RAISE insufficient_privilege USING MESSAGE = 'permission denied for table outbox';
        END IF;
        SELECT message_id, digest = new_digest INTO first_id, same FROM amends.sender_keys
        WHERE consumer = for_consumer COLLATE "C" AND key = the_key COLLATE "C";
        IF FOUND OR NOT sees_commits THEN
            RETURN;
        END IF;
    END LOOP;
    first_id := new_id;
    same := true;
END
$$;
-- +goose StatementEnd

-- amends.first_message is amends.use_key for amends.send and amends.publish.
-- +goose StatementBegin
CREATE FUNCTION amends.first_message(consumer text, key text, new_id uuid, type text, payload json)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    used record;
BEGIN
    PERFORM amends.check_name('idempotency key', key, true);
    SELECT * INTO used FROM amends.use_key(consumer, key, new_id, amends.message_digest(type, payload));
    IF used.first_id IS NULL THEN
        RAISE serialization_failure USING MESSAGE =
            format('idempotency key %s was first used after this transaction''s snapshot: run the transaction again', to_json(key));
    ELSIF NOT used.same THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('invalid idempotency key %s: message %s has used it with another type or payload', to_json(key), used.first_id);
    END IF;
    RETURN used.first_id;
END
$$;
-- +goose StatementEnd

-- amends.checked_headers returns headers as they are stored, which is NULL for none.
-- +goose StatementBegin
CREATE FUNCTION amends.checked_headers(given json) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    headers jsonb;
    header  record;
    number  integer := 0;
    size    bigint := 0;
BEGIN
    BEGIN
        headers := nullif(given::jsonb, 'null');
    EXCEPTION WHEN data_exception THEN
        RAISE invalid_parameter_value USING MESSAGE = 'invalid headers: ' || SQLERRM;
    END;
    IF jsonb_typeof(headers) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'invalid headers: they must be a JSON object of strings';
    END IF;
    FOR header IN SELECT key AS name, jsonb_typeof(value) AS type, value #>> '{}' AS value FROM jsonb_each(headers) LOOP
        IF header.name COLLATE "C" !~ '^[A-Za-z0-9_.-]+$' THEN
            RAISE invalid_parameter_value USING MESSAGE =
                format('invalid header name %s: use ASCII letters, digits, ''-'', ''_'' and ''.''', to_json(left(header.name, 64)));
        ELSIF header.type <> 'string' OR encode(convert_to(header.value, 'UTF8'), 'hex') ~ '^(..)*([01].|7f|c2[89].)' THEN
            RAISE invalid_parameter_value USING MESSAGE =
                format('invalid header %s: its value must be a string with no control characters', to_json(left(header.name, 64)));
        END IF;
        number := number + 1;
        size := size + octet_length(convert_to(header.name || header.value, 'UTF8'));
    END LOOP;
    IF number > 16 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid headers: there are %s, and the limit is 16', number);
    ELSIF size > 2048 THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('invalid headers: their names and values have %s bytes, and the limit is 2048', size);
    END IF;
    RETURN nullif(headers, '{}');
END
$$;
-- +goose StatementEnd

-- These are replaced, since a call that leaves out optional arguments could not choose between overloads.
DROP FUNCTION amends.send, amends.publish, amends.enqueue;

-- +goose StatementBegin
CREATE FUNCTION amends.enqueue(message_id uuid, consumer amends.consumers, type text, payload json, key text,
                               not_before timestamptz, deadline timestamptz, correlation_id text,
                               headers jsonb DEFAULT NULL, publish_time timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- Not the statement's time: in a long procedure that could be below a
    -- consumer's purge horizon by now.
    moment timestamptz := clock_timestamp();
BEGIN
    IF consumer.format = 'bare' AND consumer.bare_type IS DISTINCT FROM type THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'invalid type: consumer %s has the bare format, which carries only the type %s',
            to_json(consumer.name), to_json(consumer.bare_type));
    ELSIF consumer.format = 'bare' AND deadline IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'invalid message: consumer %s has the bare format, which cannot revoke and so takes no deadline',
            to_json(consumer.name));
    END IF;
    INSERT INTO amends.outbox (message_id, consumer, type, payload, size, key, correlation_id,
                               create_time, update_time, due_time, deadline, headers, publish_time)
    VALUES (message_id, consumer.name, type, payload, octet_length(payload::text), nullif(key, ''),
            nullif(correlation_id, ''), moment, moment, greatest(not_before, moment), deadline, headers, publish_time);
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION amends.send(consumer text, type text, payload json, key text DEFAULT NULL,
                            not_before timestamptz DEFAULT NULL, deadline timestamptz DEFAULT NULL,
                            correlation_id text DEFAULT NULL, headers json DEFAULT NULL, idempotency_key text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    id       uuid := amends.new_message_id();
    first_id uuid := id;
    checked  jsonb := CASE WHEN headers IS NOT NULL THEN amends.checked_headers(headers) END;
    declared amends.consumers;
BEGIN
    PERFORM amends.check_name('consumer', consumer, true),
            amends.check_message(type, payload, key, not_before, deadline, correlation_id);
    SELECT * INTO declared FROM amends.consumers c WHERE c.name = send.consumer COLLATE "C";
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('undeclared consumer %s: declare it first', to_json(consumer));
    END IF;
    IF idempotency_key <> '' THEN
        first_id := amends.first_message(consumer, idempotency_key, id, type, payload);
    END IF;
    IF first_id = id THEN
        PERFORM amends.enqueue(id, declared, type, payload, key, not_before, deadline, correlation_id, checked);
    END IF;
    RETURN first_id;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION amends.publish(type text, payload json, key text DEFAULT NULL,
                               not_before timestamptz DEFAULT NULL, deadline timestamptz DEFAULT NULL,
                               correlation_id text DEFAULT NULL, headers json DEFAULT NULL, idempotency_key text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    id       uuid := amends.new_message_id();
    first_id uuid;
    checked  jsonb := CASE WHEN headers IS NOT NULL THEN amends.checked_headers(headers) END;
    moment   timestamptz;
BEGIN
    PERFORM amends.check_message(type, payload, key, not_before, deadline, correlation_id);
    IF idempotency_key <> '' THEN
        first_id := amends.first_message('', idempotency_key, id, type, payload);
        IF first_id <> id THEN
            RETURN first_id;
        END IF;
    END IF;
    moment := clock_timestamp();
    PERFORM amends.enqueue(id, c, publish.type, payload, key, not_before, deadline, correlation_id, checked, moment)
    FROM amends.routes r JOIN amends.consumers c ON c.name = r.consumer
    WHERE r.type = publish.type COLLATE "C";
    IF NOT FOUND THEN
        INSERT INTO amends.unrouted (message_id, create_time, type, payload, key, correlation_id, not_before, deadline, headers)
        VALUES (id, moment, type, payload, nullif(key, ''), nullif(correlation_id, ''), not_before, deadline, checked);
    END IF;
    RETURN id;
END
$$;
-- +goose StatementEnd

-- Every retained copy of every event that has not been revoked.
CREATE VIEW amends.retained_events AS
SELECT m.message_id, m.type, coalesce(m.publish_time, m.create_time) AS publish_time,
       m.payload, m.key, m.correlation_id, m.headers, m.not_before, m.deadline
FROM (SELECT message_id, consumer, type, publish_time, create_time, payload, key, correlation_id, headers,
             CASE WHEN attempt = 0 THEN due_time END AS not_before, deadline
      FROM amends.outbox WHERE NOT revoked OR state = 'applied'
      UNION ALL
      SELECT message_id, consumer, type, publish_time, create_time, payload, key, correlation_id, headers, NULL, NULL
      FROM amends.history WHERE NOT revoked OR verdict = 'applied'
      UNION ALL
      SELECT message_id, NULL, type, create_time, create_time, payload, key, correlation_id, headers, not_before, deadline
      FROM amends.unrouted WHERE payload IS NOT NULL) m
WHERE m.publish_time IS NOT NULL
   OR m.create_time < (SELECT upgrade_time FROM amends.routes r WHERE r.type = m.type AND r.consumer = m.consumer);

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 13, 4);
