SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA amends;
CREATE FUNCTION amends.check_message(type text, payload json, key text, not_before timestamp with time zone, deadline timestamp with time zone, correlation_id text) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION amends.check_name(what text, name text, required boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF required AND coalesce(name, '') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid %s: it is empty', what);
    ELSIF octet_length(name) > 255 THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('invalid %s: it has %s bytes, and the limit is 255', what, octet_length(name));
    END IF;
END
$$;
CREATE FUNCTION amends.check_time(what text, moment timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF moment < '0001-01-01 00:00Z' OR moment >= '10000-01-01 00:00Z' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid %s: the year must be from 1 to 9999', what);
    END IF;
END
$$;
CREATE FUNCTION amends.depth(value json) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN (SELECT COALESCE(max(running.depth), (0)::bigint) AS "coalesce" FROM (SELECT sum(CASE WHEN (b.bracket = ANY (ARRAY['['::text, '{'::text])) THEN 1 ELSE '-1'::integer END) OVER (ORDER BY b.n) AS depth FROM string_to_table(regexp_replace(replace(replace((depth.value)::text, '\\'::text, ''::text), '\"'::text, ''::text), '"[^"]*"|[^][{}"]+'::text, ''::text, 'g'::text), NULL::text) WITH ORDINALITY b(bracket, n)) running);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE amends.consumers (
    name text NOT NULL COLLATE pg_catalog."C",
    send_channel text NOT NULL,
    reply_channel text NOT NULL,
    transport text DEFAULT 'pubsub'::text NOT NULL,
    format text DEFAULT 'cloudevents'::text NOT NULL,
    bare_type text,
    resend_after interval DEFAULT '00:00:05'::interval NOT NULL,
    retry_after interval DEFAULT '00:00:01'::interval NOT NULL,
    max_failures integer DEFAULT 10 NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    resend_before timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    format_time timestamp with time zone,
    CONSTRAINT consumers_max_failures_check CHECK ((max_failures > 0)),
    CONSTRAINT consumers_resend_after_check CHECK ((resend_after > '00:00:00'::interval)),
    CONSTRAINT consumers_retry_after_check CHECK ((retry_after > '00:00:00'::interval))
);
CREATE FUNCTION amends.enqueue(message_id uuid, consumer amends.consumers, type text, payload json, key text, not_before timestamp with time zone, deadline timestamp with time zone, correlation_id text) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION amends.has_work() RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE head AS (
            (SELECT consumer, type, due_time FROM amends.outbox
             WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL
             ORDER BY consumer, type, due_time LIMIT 1)
            UNION ALL
            SELECT next.* FROM head, LATERAL (
                SELECT consumer, type, due_time FROM amends.outbox
                WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL
                  AND (consumer, type) > (head.consumer, head.type)
                ORDER BY consumer, type, due_time LIMIT 1) next)
        SELECT FROM head WHERE due_time <= statement_timestamp())
    OR (SELECT true FROM amends.outbox WHERE state = 'pending' AND send_time IS NOT NULL
        ORDER BY consumer, type, send_time LIMIT 1) IS NOT NULL
    OR (SELECT true FROM amends.outbox WHERE state IN ('applied', 'rejected')
        ORDER BY coalesce(listener, type), state, due_time LIMIT 1) IS NOT NULL
    OR (SELECT true FROM amends.outbox
        WHERE deadline <= statement_timestamp() AND NOT revoked AND state IN ('pending', 'dead')
        ORDER BY deadline LIMIT 1) IS NOT NULL;
END
$$;
CREATE FUNCTION amends.new_message_id() RETURNS uuid
    LANGUAGE sql
    RETURN (((lpad(to_hex(((EXTRACT(epoch FROM clock_timestamp()) * (1000)::numeric))::bigint), 12, '0'::text) || '7'::text) || "right"(replace((gen_random_uuid())::text, '-'::text, ''::text), 19)))::uuid;
CREATE FUNCTION amends.partition(parent text, consumer text, schema text, name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    target text := format('%I.%I', schema, name);
BEGIN
    -- Without this lock a reader could find a moved row in neither table.
    EXECUTE format('LOCK TABLE amends.%I IN ACCESS EXCLUSIVE MODE', parent);
    EXECUTE format('CREATE TABLE %s (LIKE amends.%I INCLUDING DEFAULTS INCLUDING CONSTRAINTS) WITH (%s)',
        target, parent,
        (SELECT array_to_string(reloptions, ', ') FROM pg_class
         WHERE oid = format('amends.%I', parent || '_default')::regclass));
    EXECUTE format('WITH moved AS (DELETE FROM amends.%I WHERE consumer = %L RETURNING *) '
        'INSERT INTO %s SELECT * FROM moved', parent, consumer, target);
    EXECUTE format('ALTER TABLE amends.%I ATTACH PARTITION %s FOR VALUES IN (%L)', parent, target, consumer);
END
$$;
CREATE FUNCTION amends.publish(type text, payload json, key text DEFAULT NULL::text, not_before timestamp with time zone DEFAULT NULL::timestamp with time zone, deadline timestamp with time zone DEFAULT NULL::timestamp with time zone, correlation_id text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION amends.send(consumer text, type text, payload json, key text DEFAULT NULL::text, not_before timestamp with time zone DEFAULT NULL::timestamp with time zone, deadline timestamp with time zone DEFAULT NULL::timestamp with time zone, correlation_id text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE amends.actions (
    id bigint NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    operator text NOT NULL,
    role text DEFAULT SESSION_USER NOT NULL,
    verb text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    consumer text COLLATE pg_catalog."C",
    detail text,
    reason text
);
ALTER TABLE amends.actions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME amends.actions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE amends.business_keys (
    consumer text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    message_id uuid NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);
CREATE TABLE amends.compatibility (
    tables text NOT NULL,
    version bigint NOT NULL,
    oldest bigint NOT NULL
);
CREATE TABLE amends.engine_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE amends.engine_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME amends.engine_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE amends.flows (
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    reply_time timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    probe_time timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL
);
CREATE TABLE amends.history (
    id bigint NOT NULL,
    message_id uuid NOT NULL,
    create_time timestamp with time zone NOT NULL,
    settle_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    attempt integer NOT NULL,
    failures integer NOT NULL,
    revoked boolean NOT NULL,
    verdict text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    correlation_id text,
    error text,
    reason text,
    result json,
    payload json NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE amends.identity (
    source uuid DEFAULT gen_random_uuid() NOT NULL,
    single boolean DEFAULT true NOT NULL,
    history_horizon timestamp with time zone,
    CONSTRAINT identity_single_check CHECK (single)
);
CREATE TABLE amends.inbox (
    message_id uuid NOT NULL,
    source uuid NOT NULL,
    message_time timestamp with time zone NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    lease_time timestamp with time zone,
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    verdict text COLLATE pg_catalog."C",
    correlation_id text,
    reason text,
    result json
)
PARTITION BY LIST (consumer);
CREATE TABLE amends.inbox_default (
    message_id uuid NOT NULL,
    source uuid NOT NULL,
    message_time timestamp with time zone NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    lease_time timestamp with time zone,
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    verdict text COLLATE pg_catalog."C",
    correlation_id text,
    reason text,
    result json
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE amends.jobs (
    name text NOT NULL COLLATE pg_catalog."C",
    run_time timestamp with time zone NOT NULL,
    error text
);
CREATE SEQUENCE amends.outbox_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE amends.outbox (
    id bigint DEFAULT nextval('amends.outbox_id'::regclass) NOT NULL,
    message_id uuid DEFAULT amends.new_message_id() NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    update_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    due_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    send_time timestamp with time zone,
    deadline timestamp with time zone,
    parked_behind uuid,
    size integer,
    attempt integer DEFAULT 0 NOT NULL,
    failed_attempt integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    revoked boolean DEFAULT false NOT NULL,
    applied_handler boolean DEFAULT false NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    listener text COLLATE pg_catalog."C",
    reference text,
    correlation_id text,
    traceparent text,
    error text,
    reason text,
    result json,
    payload json NOT NULL,
    CONSTRAINT outbox_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'dead'::text, 'applied'::text, 'rejected'::text])))
)
PARTITION BY LIST (consumer);
CREATE TABLE amends.outbox_default (
    id bigint DEFAULT nextval('amends.outbox_id'::regclass) NOT NULL,
    message_id uuid DEFAULT amends.new_message_id() NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    update_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    due_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    send_time timestamp with time zone,
    deadline timestamp with time zone,
    parked_behind uuid,
    size integer,
    attempt integer DEFAULT 0 NOT NULL,
    failed_attempt integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    revoked boolean DEFAULT false NOT NULL,
    applied_handler boolean DEFAULT false NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    listener text COLLATE pg_catalog."C",
    reference text,
    correlation_id text,
    traceparent text,
    error text,
    reason text,
    result json,
    payload json NOT NULL,
    CONSTRAINT outbox_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'dead'::text, 'applied'::text, 'rejected'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0');
CREATE TABLE amends.routes (
    type text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE amends.saga_definitions (
    name text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    graph jsonb NOT NULL,
    served_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);
CREATE TABLE amends.saga_history (
    saga bigint NOT NULL,
    id bigint NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    message_id uuid,
    undo boolean DEFAULT false NOT NULL,
    subject text NOT NULL,
    what text NOT NULL,
    detail text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');
ALTER TABLE amends.saga_history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME amends.saga_history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE amends.saga_mail (
    saga bigint NOT NULL,
    id bigint NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    message_id uuid,
    revoked boolean NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    consumer text,
    reason text,
    result json,
    payload json
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0');
ALTER TABLE amends.saga_mail ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME amends.saga_mail_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE amends.sagas (
    id bigint NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    update_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    due_time timestamp with time zone,
    lease_time timestamp with time zone,
    version integer NOT NULL,
    turn integer DEFAULT 0 NOT NULL,
    mail integer DEFAULT 0 NOT NULL,
    starved boolean DEFAULT false NOT NULL,
    purged boolean DEFAULT false NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    state text,
    correlation_id text,
    traceparent text,
    data json,
    progress json
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='0');
ALTER TABLE amends.sagas ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME amends.sagas_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE amends.sources (
    consumer text NOT NULL COLLATE pg_catalog."C",
    source uuid NOT NULL,
    oldest timestamp with time zone NOT NULL,
    horizon timestamp with time zone
);
CREATE TABLE amends.unrouted (
    message_id uuid NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.charges (
    key text NOT NULL,
    trip text,
    room integer
);
CREATE TABLE public.rooms (
    room integer NOT NULL,
    trip text
);
CREATE SEQUENCE public.rooms_room_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.rooms_room_seq OWNED BY public.rooms.room;
CREATE TABLE public.seats (
    trip text
);
ALTER TABLE ONLY amends.inbox ATTACH PARTITION amends.inbox_default DEFAULT;
ALTER TABLE ONLY amends.outbox ATTACH PARTITION amends.outbox_default DEFAULT;
ALTER TABLE ONLY public.rooms ALTER COLUMN room SET DEFAULT nextval('public.rooms_room_seq'::regclass);
INSERT INTO amends.consumers VALUES ('hotel', 'amends.hotel.send', 'amends.hotel.success', 'pubsub', 'cloudevents', NULL, '00:00:00.5', '00:00:01', 10, false, '-infinity', NULL);
INSERT INTO amends.engine_migrations VALUES (1, 0, true, '2020-06-03 12:28:56.161407');
INSERT INTO amends.engine_migrations VALUES (2, 1, true, '2020-06-03 12:28:56.203507');
INSERT INTO amends.engine_migrations VALUES (3, 2, true, '2020-06-03 12:28:56.435917');
INSERT INTO amends.engine_migrations VALUES (4, 3, true, '2020-06-03 12:28:56.466351');
INSERT INTO amends.engine_migrations VALUES (5, 4, true, '2020-06-03 12:28:56.490531');
INSERT INTO amends.flows VALUES ('hotel', 'BookRoom', '2020-06-03 12:28:57.28595+00', '-infinity');
INSERT INTO amends.flows VALUES ('hotel', 'CancelRoom', '2020-06-03 12:28:57.604713+00', '-infinity');
INSERT INTO amends.history VALUES (1, '01a2b253-5b1c-7a9b-833b-9bea56d1b7e3', '2020-06-03 12:28:56.99538+00', '2020-06-03 12:28:57.304499+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, '7bf0ebd4-8516-4402-8eba-ed22c95e5267', NULL, NULL, '2', '{"Name":"done","Room":0}');
INSERT INTO amends.history VALUES (2, '01a2b253-5b45-7900-9f68-c3e81faa5f97', '2020-06-03 12:28:57.03274+00', '2020-06-03 12:28:57.358662+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, 'eb3540a9-aa4a-4402-b103-cd4c053aaabc', NULL, NULL, '4', '{"Name":"awaiting","Room":0}');
INSERT INTO amends.history VALUES (3, '01a2b253-5b4c-75da-abc9-d57ed8a4b372', '2020-06-03 12:28:57.046868+00', '2020-06-03 12:28:57.358662+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, '1b8134f5-37bb-4dee-9ca4-e9bfb13b66da', NULL, NULL, '3', '{"Name":"in-doubt","Room":0}');
INSERT INTO amends.history VALUES (4, '01a2b253-5b66-7181-b79e-a8dca385933c', '2020-06-03 12:28:57.062616+00', '2020-06-03 12:28:57.460178+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, '89ac3375-5efa-42a7-99c0-c8b33dbf4551', NULL, NULL, '1', '{"Name":"stuck","Room":0}');
INSERT INTO amends.history VALUES (5, '01a2b253-5d2e-77b5-bf90-298f3471ff90', '2020-06-03 12:28:57.519634+00', '2020-06-03 12:28:57.614134+00', 1, 0, false, 'applied', 'hotel', 'CancelRoom', NULL, '89ac3375-5efa-42a7-99c0-c8b33dbf4551', NULL, NULL, NULL, '{"Name":"stuck","Room":1}');
INSERT INTO amends.identity VALUES ('897665c1-5143-4e60-acfe-15a510a6e7d4', true, NULL);
INSERT INTO amends.inbox_default VALUES ('01a2b253-5b1c-7a9b-833b-9bea56d1b7e3', '897665c1-5143-4e60-acfe-15a510a6e7d4', '2020-06-03 12:28:56.99538+00', '2020-06-03 12:28:57.147636+00', NULL, 'hotel', 'BookRoom', 'applied', '7bf0ebd4-8516-4402-8eba-ed22c95e5267', NULL, '2');
INSERT INTO amends.inbox_default VALUES ('01a2b253-5b66-7181-b79e-a8dca385933c', '897665c1-5143-4e60-acfe-15a510a6e7d4', '2020-06-03 12:28:57.062616+00', '2020-06-03 12:28:57.151422+00', NULL, 'hotel', 'BookRoom', 'applied', '89ac3375-5efa-42a7-99c0-c8b33dbf4551', NULL, '1');
INSERT INTO amends.inbox_default VALUES ('01a2b253-5b4c-75da-abc9-d57ed8a4b372', '897665c1-5143-4e60-acfe-15a510a6e7d4', '2020-06-03 12:28:57.046868+00', '2020-06-03 12:28:57.195504+00', NULL, 'hotel', 'BookRoom', 'applied', '1b8134f5-37bb-4dee-9ca4-e9bfb13b66da', NULL, '3');
INSERT INTO amends.inbox_default VALUES ('01a2b253-5b45-7900-9f68-c3e81faa5f97', '897665c1-5143-4e60-acfe-15a510a6e7d4', '2020-06-03 12:28:57.03274+00', '2020-06-03 12:28:57.168577+00', NULL, 'hotel', 'BookRoom', 'applied', 'eb3540a9-aa4a-4402-b103-cd4c053aaabc', NULL, '4');
INSERT INTO amends.inbox_default VALUES ('01a2b253-5d2e-77b5-bf90-298f3471ff90', '897665c1-5143-4e60-acfe-15a510a6e7d4', '2020-06-03 12:28:57.519634+00', '2020-06-03 12:28:57.570187+00', NULL, 'hotel', 'CancelRoom', 'applied', '89ac3375-5efa-42a7-99c0-c8b33dbf4551', NULL, NULL);
INSERT INTO amends.jobs VALUES ('resend', '2020-06-03 12:28:57.656978+00', NULL);
INSERT INTO amends.outbox_default VALUES (6, '01a2b253-5dc7-7579-bee8-ce74d4176b57', '2020-06-03 12:28:57.674005+00', '2020-06-03 12:28:57.706713+00', '2020-06-03 12:28:57.674005+00', '2020-06-03 12:28:57.706713+00', NULL, NULL, 27, 1, 0, 0, false, true, 'pending', 'hotel', 'BookRoom', NULL, '@saga', '7', '1b5bbe99-c1cd-4c63-a15c-89b8f34d65a2', NULL, NULL, NULL, NULL, '{"Name":"booking","Room":0}');
INSERT INTO amends.saga_definitions VALUES ('trip', 1, '{"name": "trip", "edges": [{"to": "room", "from": "seat"}, {"to": "compensated", "from": "seat", "label": "no effect"}, {"to": "compensated", "from": "undo seat"}, {"to": "pay", "from": "room"}, {"to": "undo seat", "from": "room", "label": "no effect"}, {"to": "undo seat", "from": "undo room"}, {"to": "undo room", "from": "room", "label": "applied too late"}, {"to": "approval", "from": "pay"}, {"to": "undo room", "from": "pay", "label": "no effect"}, {"to": "completed", "from": "approval"}, {"to": "undo room", "from": "approval", "label": "no effect"}], "nodes": [{"name": "seat", "action": "local", "status": "running"}, {"name": "undo seat", "action": "local", "status": "compensating"}, {"name": "room", "action": "BookRoom to hotel", "status": "running"}, {"name": "undo room", "action": "CancelRoom to hotel", "status": "compensating"}, {"name": "pay", "action": "call", "status": "running"}, {"name": "approval", "action": "await Approved", "status": "running"}, {"name": "completed", "status": "completed"}, {"name": "compensated", "status": "compensated"}], "version": 1}', '2020-06-03 12:28:56.805935+00');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 1, '2020-06-03 12:28:57.076911+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 2, '2020-06-03 12:28:57.076911+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 3, '2020-06-03 12:28:57.076911+00', '01a2b253-5b1c-7a9b-833b-9bea56d1b7e3', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 4, '2020-06-03 12:28:57.076911+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 5, '2020-06-03 12:28:57.076911+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 6, '2020-06-03 12:28:57.076911+00', '01a2b253-5b45-7900-9f68-c3e81faa5f97', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 7, '2020-06-03 12:28:57.076911+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 8, '2020-06-03 12:28:57.076911+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 9, '2020-06-03 12:28:57.076911+00', '01a2b253-5b4c-75da-abc9-d57ed8a4b372', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 10, '2020-06-03 12:28:57.076911+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 11, '2020-06-03 12:28:57.076911+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 12, '2020-06-03 12:28:57.076911+00', '01a2b253-5b66-7181-b79e-a8dca385933c', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 13, '2020-06-03 12:28:57.418214+00', '01a2b253-5b1c-7a9b-833b-9bea56d1b7e3', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 14, '2020-06-03 12:28:57.467044+00', NULL, false, 'pay', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 15, '2020-06-03 12:28:57.467044+00', NULL, false, 'approval', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 16, '2020-06-03 12:28:57.467044+00', NULL, false, '', 'completed', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 17, '2020-06-03 12:28:57.493996+00', '01a2b253-5b45-7900-9f68-c3e81faa5f97', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 18, '2020-06-03 12:28:57.493996+00', '01a2b253-5b4c-75da-abc9-d57ed8a4b372', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 19, '2020-06-03 12:28:57.500737+00', '01a2b253-5b66-7181-b79e-a8dca385933c', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 20, '2020-06-03 12:28:57.521138+00', NULL, false, 'pay', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 21, '2020-06-03 12:28:57.523105+00', NULL, false, 'pay', 'rejected', 'the card was declined');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 22, '2020-06-03 12:28:57.523105+00', NULL, false, '', 'turned round', 'pay was rejected: the card was declined');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 23, '2020-06-03 12:28:57.523105+00', '01a2b253-5d2e-77b5-bf90-298f3471ff90', false, 'CancelRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 24, '2020-06-03 12:28:57.546073+00', NULL, false, 'pay', 'failed', 'the gateway''s reply was lost');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 25, '2020-06-03 12:28:57.558729+00', NULL, true, 'undo seat', 'rejected', 'the airline is closed');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 26, '2020-06-03 12:28:57.558729+00', NULL, true, 'undo seat', 'stuck', 'was rejected: the airline is closed');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 27, '2020-06-03 12:28:57.646733+00', '01a2b253-5d2e-77b5-bf90-298f3471ff90', true, 'undo room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (7, 28, '2020-06-03 12:28:57.678348+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (7, 29, '2020-06-03 12:28:57.678348+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (7, 30, '2020-06-03 12:28:57.678348+00', '01a2b253-5dc7-7579-bee8-ce74d4176b57', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 31, '2020-06-03 12:28:57.712603+00', NULL, false, 'pay', 'failed', 'the gateway''s reply was lost');
INSERT INTO amends.saga_mail OVERRIDING SYSTEM VALUE VALUES (6, 2, '2020-06-03 12:28:56.917894+00', NULL, false, 'event', 'Approved', NULL, NULL, NULL, '"approved-early"');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (4, '2020-06-03 12:28:56.910505+00', '2020-06-03 12:28:57.646733+00', 'infinity', NULL, 1, 5, 0, false, false, 'trip', 'stuck', 'stuck', 'undo seat', '89ac3375-5efa-42a7-99c0-c8b33dbf4551', NULL, '{"Name":"stuck","Room":1}', '{"begun":true,"turned":true,"reason":"pay was rejected: the card was declined","tasks":[{"name":"undo seat","error":"was rejected: the airline is closed","stuck":true,"refused":true}]}');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (6, '2020-06-03 12:28:56.917894+00', '2020-06-03 12:28:56.917894+00', 'infinity', NULL, 0, 0, 1, false, false, 'trip', 'approved-early', 'unstarted', NULL, NULL, NULL, NULL, NULL);
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (1, '2020-06-03 12:28:56.867297+00', '2020-06-03 12:28:57.467044+00', NULL, NULL, 1, 3, 0, false, false, 'trip', 'done', 'completed', 'completed', '7bf0ebd4-8516-4402-8eba-ed22c95e5267', NULL, '{"Name":"done","Room":2}', '{"begun":true}');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (2, '2020-06-03 12:28:56.886533+00', '2020-06-03 12:28:57.521138+00', 'infinity', NULL, 1, 3, 0, false, false, 'trip', 'awaiting', 'running', 'approval', 'eb3540a9-aa4a-4402-b103-cd4c053aaabc', NULL, '{"Name":"awaiting","Room":4}', '{"begun":true,"passed":["seat","room","pay"],"tasks":[{"name":"approval"}]}');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (7, '2020-06-03 12:28:57.633157+00', '2020-06-03 12:28:57.678348+00', 'infinity', NULL, 1, 1, 0, false, false, 'trip', 'booking', 'running', 'room', '1b5bbe99-c1cd-4c63-a15c-89b8f34d65a2', NULL, '{"Name":"booking","Room":0}', '{"begun":true,"passed":["seat"],"tasks":[{"name":"room","message":"01a2b253-5dc7-7579-bee8-ce74d4176b57"}],"commands":[{"id":"01a2b253-5dc7-7579-bee8-ce74d4176b57","type":"BookRoom"}]}');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (3, '2020-06-03 12:28:56.908976+00', '2020-06-03 12:28:57.712603+00', '2020-06-03 12:28:57.805641+00', NULL, 1, 5, 0, false, false, 'trip', 'in-doubt', 'running', 'pay', '1b8134f5-37bb-4dee-9ca4-e9bfb13b66da', NULL, '{"Name":"in-doubt","Room":3}', '{"begun":true,"passed":["seat","room"],"tasks":[{"name":"pay","failures":2,"error":"the gateway''s reply was lost","retry_time":"2020-06-03T12:28:57.80564127Z","doubt":true}]}');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (8, '2020-06-03 12:28:57.753844+00', '2020-06-03 12:28:57.753844+00', '2020-06-03 12:28:57.753844+00', NULL, 1, 0, 0, false, false, 'trip', 'just-started', 'running', NULL, '74cb7c38-ddd9-404b-878e-c8912bdff743', NULL, '{"Name":"just-started","Room":0}', NULL);
INSERT INTO amends.sources VALUES ('hotel', '897665c1-5143-4e60-acfe-15a510a6e7d4', '2020-06-03 12:28:56.89454+00', NULL);
INSERT INTO public.charges VALUES ('ed068ba1-7a07-558a-a280-f40d7e9f35a0', 'done', 2);
INSERT INTO public.charges VALUES ('a35d9a8a-5a35-58c8-af0e-120755c03617', 'awaiting', 4);
INSERT INTO public.charges VALUES ('294812b2-11a8-53d6-99c2-38f5a85852b3', 'in-doubt', 3);
INSERT INTO public.rooms VALUES (2, 'done');
INSERT INTO public.rooms VALUES (3, 'in-doubt');
INSERT INTO public.rooms VALUES (4, 'awaiting');
INSERT INTO public.seats VALUES ('done');
INSERT INTO public.seats VALUES ('awaiting');
INSERT INTO public.seats VALUES ('in-doubt');
INSERT INTO public.seats VALUES ('stuck');
INSERT INTO public.seats VALUES ('booking');
SELECT pg_catalog.setval('amends.actions_id_seq', 1, false);
SELECT pg_catalog.setval('amends.engine_migrations_id_seq', 5, true);
SELECT pg_catalog.setval('amends.outbox_id', 6, true);
SELECT pg_catalog.setval('amends.saga_history_id_seq', 31, true);
SELECT pg_catalog.setval('amends.saga_mail_id_seq', 7, true);
SELECT pg_catalog.setval('amends.sagas_id_seq', 8, true);
SELECT pg_catalog.setval('public.rooms_room_seq', 4, true);
ALTER TABLE ONLY amends.actions
    ADD CONSTRAINT actions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY amends.business_keys
    ADD CONSTRAINT business_keys_pkey PRIMARY KEY (consumer, key);
ALTER TABLE ONLY amends.compatibility
    ADD CONSTRAINT compatibility_pkey PRIMARY KEY (tables, version);
ALTER TABLE ONLY amends.consumers
    ADD CONSTRAINT consumers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY amends.engine_migrations
    ADD CONSTRAINT engine_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY amends.flows
    ADD CONSTRAINT flows_pkey PRIMARY KEY (consumer, type);
ALTER TABLE ONLY amends.identity
    ADD CONSTRAINT identity_pkey PRIMARY KEY (single);
ALTER TABLE ONLY amends.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (message_id, source, consumer);
ALTER TABLE ONLY amends.inbox_default
    ADD CONSTRAINT inbox_default_pkey PRIMARY KEY (message_id, source, consumer);
ALTER TABLE ONLY amends.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY amends.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (message_id, consumer);
ALTER TABLE ONLY amends.outbox_default
    ADD CONSTRAINT outbox_default_pkey PRIMARY KEY (message_id, consumer);
ALTER TABLE ONLY amends.routes
    ADD CONSTRAINT routes_pkey PRIMARY KEY (type, consumer);
ALTER TABLE ONLY amends.saga_definitions
    ADD CONSTRAINT saga_definitions_pkey PRIMARY KEY (name, version);
ALTER TABLE ONLY amends.saga_history
    ADD CONSTRAINT saga_history_pkey PRIMARY KEY (saga, id);
ALTER TABLE ONLY amends.saga_mail
    ADD CONSTRAINT saga_mail_pkey PRIMARY KEY (saga, kind, name, id);
ALTER TABLE ONLY amends.sagas
    ADD CONSTRAINT sagas_id_key UNIQUE (id);
ALTER TABLE ONLY amends.sagas
    ADD CONSTRAINT sagas_pkey PRIMARY KEY (name, key);
ALTER TABLE ONLY amends.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (consumer, source);
ALTER TABLE ONLY public.charges
    ADD CONSTRAINT charges_pkey PRIMARY KEY (key);
CREATE INDEX actions_created ON amends.actions USING btree (create_time);
CREATE INDEX actions_subject ON amends.actions USING btree (kind, subject, id);
CREATE INDEX history_message ON amends.history USING btree (message_id);
CREATE INDEX history_settled ON amends.history USING btree (settle_time);
CREATE INDEX inbox_purgeable ON ONLY amends.inbox USING btree (consumer, source, message_time) WHERE (verdict IS NOT NULL);
CREATE INDEX inbox_default_consumer_source_message_time_idx ON amends.inbox_default USING btree (consumer, source, message_time) WHERE (verdict IS NOT NULL);
CREATE INDEX outbox_deadline ON ONLY amends.outbox USING btree (deadline) WHERE ((deadline IS NOT NULL) AND (NOT revoked) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_unsettled ON ONLY amends.outbox USING btree (COALESCE(listener, type), state, due_time) WHERE (state = ANY (ARRAY['applied'::text, 'rejected'::text]));
CREATE INDEX outbox_default_coalesce_state_due_time_idx ON amends.outbox_default USING btree (COALESCE(listener, type), state, due_time) WHERE (state = ANY (ARRAY['applied'::text, 'rejected'::text]));
CREATE INDEX outbox_key ON ONLY amends.outbox USING btree (consumer, key, id) WHERE ((key IS NOT NULL) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_default_consumer_key_id_idx ON amends.outbox_default USING btree (consumer, key, id) WHERE ((key IS NOT NULL) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_ready ON ONLY amends.outbox USING btree (consumer, type, due_time) WHERE ((state = 'pending'::text) AND (send_time IS NULL) AND (parked_behind IS NULL));
CREATE INDEX outbox_default_consumer_type_due_time_idx ON amends.outbox_default USING btree (consumer, type, due_time) WHERE ((state = 'pending'::text) AND (send_time IS NULL) AND (parked_behind IS NULL));
CREATE INDEX outbox_unanswered ON ONLY amends.outbox USING btree (consumer, type, send_time) WHERE ((state = 'pending'::text) AND (send_time IS NOT NULL));
CREATE INDEX outbox_default_consumer_type_send_time_idx ON amends.outbox_default USING btree (consumer, type, send_time) WHERE ((state = 'pending'::text) AND (send_time IS NOT NULL));
CREATE INDEX outbox_default_deadline_idx ON amends.outbox_default USING btree (deadline) WHERE ((deadline IS NOT NULL) AND (NOT revoked) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_parked ON ONLY amends.outbox USING btree (parked_behind, consumer) WHERE (parked_behind IS NOT NULL);
CREATE INDEX outbox_default_parked_behind_consumer_idx ON amends.outbox_default USING btree (parked_behind, consumer) WHERE (parked_behind IS NOT NULL);
CREATE INDEX outbox_saga_dead ON ONLY amends.outbox USING btree (update_time) WHERE ((state = 'dead'::text) AND (NOT revoked) AND (listener = '@saga'::text));
CREATE INDEX outbox_default_update_time_idx ON amends.outbox_default USING btree (update_time) WHERE ((state = 'dead'::text) AND (NOT revoked) AND (listener = '@saga'::text));
CREATE INDEX sagas_due ON amends.sagas USING btree (name, version, starved, due_time) WHERE (due_time IS NOT NULL);
CREATE INDEX sagas_purgeable ON amends.sagas USING btree (update_time) WHERE ((due_time IS NULL) AND (NOT purged));
CREATE INDEX sagas_stuck ON amends.sagas USING btree (update_time) WHERE (status = 'stuck'::text);
CREATE INDEX unrouted_created ON amends.unrouted USING btree (create_time);
ALTER INDEX amends.inbox_purgeable ATTACH PARTITION amends.inbox_default_consumer_source_message_time_idx;
ALTER INDEX amends.inbox_pkey ATTACH PARTITION amends.inbox_default_pkey;
ALTER INDEX amends.outbox_unsettled ATTACH PARTITION amends.outbox_default_coalesce_state_due_time_idx;
ALTER INDEX amends.outbox_key ATTACH PARTITION amends.outbox_default_consumer_key_id_idx;
ALTER INDEX amends.outbox_ready ATTACH PARTITION amends.outbox_default_consumer_type_due_time_idx;
ALTER INDEX amends.outbox_unanswered ATTACH PARTITION amends.outbox_default_consumer_type_send_time_idx;
ALTER INDEX amends.outbox_deadline ATTACH PARTITION amends.outbox_default_deadline_idx;
ALTER INDEX amends.outbox_parked ATTACH PARTITION amends.outbox_default_parked_behind_consumer_idx;
ALTER INDEX amends.outbox_pkey ATTACH PARTITION amends.outbox_default_pkey;
ALTER INDEX amends.outbox_saga_dead ATTACH PARTITION amends.outbox_default_update_time_idx;
ALTER TABLE ONLY amends.routes
    ADD CONSTRAINT routes_consumer_fkey FOREIGN KEY (consumer) REFERENCES amends.consumers(name) ON DELETE CASCADE;
