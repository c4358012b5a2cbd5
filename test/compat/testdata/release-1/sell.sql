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
COMMENT ON SCHEMA public IS '';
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
CREATE TABLE amends.sell_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE amends.sell_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME amends.sell_migrations_id_seq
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
CREATE TABLE public.blocked_customer (
    customer bigint NOT NULL
);
CREATE TABLE public.product_message_apply (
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
CREATE TABLE public.product_sell (
    id bigint NOT NULL,
    message_id uuid NOT NULL,
    product text NOT NULL,
    customer bigint,
    amount bigint NOT NULL,
    CONSTRAINT product_sell_amount_check CHECK ((amount > 0))
);
ALTER TABLE public.product_sell ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.product_sell_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY amends.inbox ATTACH PARTITION amends.inbox_default DEFAULT;
ALTER TABLE ONLY amends.outbox ATTACH PARTITION amends.outbox_default DEFAULT;
ALTER TABLE ONLY amends.inbox ATTACH PARTITION public.product_message_apply FOR VALUES IN ('sell');
INSERT INTO amends.engine_migrations VALUES (1, 0, true, '2020-06-03 12:29:24.480101');
INSERT INTO amends.engine_migrations VALUES (2, 1, true, '2020-06-03 12:29:24.489641');
INSERT INTO amends.engine_migrations VALUES (3, 2, true, '2020-06-03 12:29:24.530933');
INSERT INTO amends.engine_migrations VALUES (4, 3, true, '2020-06-03 12:29:24.535574');
INSERT INTO amends.engine_migrations VALUES (5, 4, true, '2020-06-03 12:29:24.540337');
INSERT INTO amends.identity VALUES ('1952c210-80ad-412c-af2c-81f2b3afa7bc', true, NULL);
INSERT INTO amends.jobs VALUES ('purge', '2020-06-03 12:29:24.646683+00', NULL);
INSERT INTO amends.sell_migrations VALUES (1, 0, true, '2020-06-03 12:29:24.558456');
INSERT INTO amends.sell_migrations VALUES (2, 1, true, '2020-06-03 12:29:24.562192');
INSERT INTO amends.sources VALUES ('sell', '9b903a68-ecf4-434d-906b-1c1f99a79a6b', '2020-06-03 12:29:34.730185+00', NULL);
INSERT INTO public.blocked_customer VALUES (13);
INSERT INTO public.product_message_apply VALUES ('01a2b253-ebaa-7c76-aef1-38be51eb0746', '9b903a68-ecf4-434d-906b-1c1f99a79a6b', '2020-06-03 12:29:33.995527+00', '2020-06-03 12:29:34.15445+00', NULL, 'sell', 'ProductMessage', 'applied', '9c1bef21-067d-4229-827e-4f670c31ef66', NULL, NULL);
INSERT INTO public.product_message_apply VALUES ('01a2b253-ebf9-7015-8e01-ba204cdc1476', '9b903a68-ecf4-434d-906b-1c1f99a79a6b', '2020-06-03 12:29:34.075336+00', '2020-06-03 12:29:34.157821+00', NULL, 'sell', 'ProductMessage', 'rejected', NULL, 'customer 13 is blocked', NULL);
INSERT INTO public.product_message_apply VALUES ('01a2b253-ee8a-7592-89cf-2ab728c8e0a2', '9b903a68-ecf4-434d-906b-1c1f99a79a6b', '2020-06-03 12:29:34.730185+00', '2020-06-03 12:29:34.970971+00', NULL, 'sell', 'ProductMessage', 'rejected', NULL, 'customer 13 is blocked', NULL);
INSERT INTO public.product_message_apply VALUES ('01a2b253-efbd-7d59-b084-7b90a7ca1151', '9b903a68-ecf4-434d-906b-1c1f99a79a6b', '2020-06-03 12:29:35.036939+00', '2020-06-03 12:29:35.379206+00', NULL, 'sell', 'ProductMessage', 'applied', NULL, NULL, NULL);
INSERT INTO public.product_sell VALUES (1, '01a2b253-ebaa-7c76-aef1-38be51eb0746', 'Kettle', 7, 1);
INSERT INTO public.product_sell VALUES (3, '01a2b253-efbd-7d59-b084-7b90a7ca1151', 'Kettle', 7, 4);
SELECT pg_catalog.setval('amends.actions_id_seq', 1, false);
SELECT pg_catalog.setval('amends.engine_migrations_id_seq', 5, true);
SELECT pg_catalog.setval('amends.outbox_id', 1, false);
SELECT pg_catalog.setval('amends.saga_history_id_seq', 1, false);
SELECT pg_catalog.setval('amends.saga_mail_id_seq', 1, false);
SELECT pg_catalog.setval('amends.sagas_id_seq', 1, false);
SELECT pg_catalog.setval('amends.sell_migrations_id_seq', 2, true);
SELECT pg_catalog.setval('public.product_sell_id_seq', 3, true);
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
ALTER TABLE ONLY amends.sell_migrations
    ADD CONSTRAINT sell_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY amends.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (consumer, source);
ALTER TABLE ONLY public.blocked_customer
    ADD CONSTRAINT blocked_customer_pkey PRIMARY KEY (customer);
ALTER TABLE ONLY public.product_message_apply
    ADD CONSTRAINT product_message_apply_pkey PRIMARY KEY (message_id, source, consumer);
ALTER TABLE ONLY public.product_sell
    ADD CONSTRAINT product_sell_pkey PRIMARY KEY (id);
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
CREATE INDEX product_message_apply_consumer_source_message_time_idx ON public.product_message_apply USING btree (consumer, source, message_time) WHERE (verdict IS NOT NULL);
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
ALTER INDEX amends.inbox_purgeable ATTACH PARTITION public.product_message_apply_consumer_source_message_time_idx;
ALTER INDEX amends.inbox_pkey ATTACH PARTITION public.product_message_apply_pkey;
ALTER TABLE ONLY amends.routes
    ADD CONSTRAINT routes_consumer_fkey FOREIGN KEY (consumer) REFERENCES amends.consumers(name) ON DELETE CASCADE;
