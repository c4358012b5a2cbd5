-- +goose Up

-- amends.send and amends.publish are Go's Send and Publish for any language.
-- The other functions here are their parts.

-- +goose StatementBegin
CREATE FUNCTION amends.check_name(what text, name text, required boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF required AND coalesce(name, '') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid %s: it is empty', what);
    ELSIF octet_length(name) > 255 THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('invalid %s: it has %s bytes, and the limit is 255', what, octet_length(name));
    END IF;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION amends.check_time(what text, moment timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF moment < '0001-01-01 00:00Z' OR moment >= '10000-01-01 00:00Z' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid %s: the year must be from 1 to 9999', what);
    END IF;
END
$$;
-- +goose StatementEnd

-- How deeply a JSON value nests. Escapes go first, so that every quote that is
-- left starts or ends a string; then strings go, with all but the brackets.
CREATE FUNCTION amends.depth(value json) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(max(depth), 0) FROM (
    SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ORDER BY n) AS depth
    FROM string_to_table(
        regexp_replace(replace(replace(value::text, E'\\\\', ''), E'\\"', ''), '"[^"]*"|[^][{}"]+', '', 'g'),
        NULL) WITH ORDINALITY AS b (bracket, n)) running);

-- +goose StatementBegin
CREATE FUNCTION amends.check_message(type text, payload json, key text, not_before timestamptz,
                                     deadline timestamptz, correlation_id text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    size integer := octet_length(payload::text);
BEGIN
    IF payload IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'invalid payload: it is NULL',
            HINT = 'For a message with no payload, pass the JSON value ''null''.';
    ELSIF size > 1048576 THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('invalid payload: it has %s bytes, and the limit is 1048576 (1 MiB)', size);
    ELSIF size - octet_length(replace(replace(payload::text, '[', ''), '{', '')) > 9999 THEN
        -- Only a payload with that many brackets is worth measuring.
        IF amends.depth(payload) > 9999 THEN
            RAISE invalid_parameter_value USING MESSAGE =
                'invalid payload: it is nested deeper than the limit of 9999 levels';
        END IF;
    END IF;
    IF starts_with(type, '@') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'invalid type: it must not begin with @';
    END IF;
    PERFORM amends.check_name('type', type, true), amends.check_name('key', key, false),
            amends.check_name('correlation id', correlation_id, false),
            amends.check_time('deadline', deadline), amends.check_time('not-before time', not_before);
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION amends.enqueue(message_id uuid, consumer amends.consumers, type text, payload json, key text,
                               not_before timestamptz, deadline timestamptz, correlation_id text)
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
                               create_time, update_time, due_time, deadline)
    VALUES (message_id, consumer.name, type, payload, octet_length(payload::text), nullif(key, ''),
            nullif(correlation_id, ''), moment, moment, greatest(not_before, moment), deadline);
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION amends.send(consumer text, type text, payload json, key text DEFAULT NULL,
                            not_before timestamptz DEFAULT NULL, deadline timestamptz DEFAULT NULL,
                            correlation_id text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    id       uuid := amends.new_message_id();
    declared amends.consumers;
BEGIN
    PERFORM amends.check_name('consumer', consumer, true),
            amends.check_message(type, payload, key, not_before, deadline, correlation_id);
    SELECT * INTO declared FROM amends.consumers c WHERE c.name = send.consumer COLLATE "C";
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('undeclared consumer %s: declare it first', to_json(consumer));
    END IF;
    PERFORM amends.enqueue(id, declared, type, payload, key, not_before, deadline, correlation_id);
    RETURN id;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION amends.publish(type text, payload json, key text DEFAULT NULL,
                               not_before timestamptz DEFAULT NULL, deadline timestamptz DEFAULT NULL,
                               correlation_id text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    id uuid := amends.new_message_id();
BEGIN
    PERFORM amends.check_message(type, payload, key, not_before, deadline, correlation_id);
    PERFORM amends.enqueue(id, c, publish.type, payload, key, not_before, deadline, correlation_id)
    FROM amends.routes r JOIN amends.consumers c ON c.name = r.consumer
    WHERE r.type = publish.type COLLATE "C";
    IF NOT FOUND THEN
        INSERT INTO amends.unrouted (message_id, type) VALUES (id, type);
    END IF;
    RETURN id;
END
$$;
-- +goose StatementEnd
