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
CREATE TABLE amends.payouts_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE amends.payouts_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME amends.payouts_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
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
CREATE TABLE public.payout_account (
    bank text NOT NULL COLLATE pg_catalog."C",
    merchant text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL,
    name text NOT NULL,
    iban text NOT NULL,
    bic text NOT NULL,
    cutoff time without time zone NOT NULL,
    zone text NOT NULL,
    grace_seconds integer NOT NULL,
    late text NOT NULL,
    closed_days date[] NOT NULL,
    CONSTRAINT payout_account_currency_check CHECK ((currency = 'EUR'::text)),
    CONSTRAINT payout_account_grace_seconds_check CHECK ((grace_seconds >= 0)),
    CONSTRAINT payout_account_late_check CHECK ((late = ANY (ARRAY['next-day'::text, 'supplement'::text])))
);
CREATE TABLE public.payout_batch (
    id text NOT NULL COLLATE pg_catalog."C",
    bank text NOT NULL COLLATE pg_catalog."C",
    merchant text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL,
    business_date date NOT NULL,
    sequence integer NOT NULL,
    cutoff timestamp with time zone NOT NULL,
    due_time timestamp with time zone NOT NULL,
    status text DEFAULT 'pending'::text NOT NULL,
    seal_time timestamp with time zone,
    msg_id text DEFAULT ''::text NOT NULL,
    execution_date date,
    debtor_name text DEFAULT ''::text NOT NULL,
    debtor_iban text DEFAULT ''::text NOT NULL,
    debtor_bic text DEFAULT ''::text NOT NULL,
    payments bigint,
    total_cents bigint DEFAULT 0 NOT NULL,
    draft text DEFAULT ''::text NOT NULL,
    sha256 text DEFAULT ''::text NOT NULL,
    released boolean DEFAULT false NOT NULL,
    problem text DEFAULT ''::text NOT NULL,
    CONSTRAINT payout_batch_check CHECK (((status = 'pending'::text) = (seal_time IS NULL))),
    CONSTRAINT payout_batch_status_check CHECK ((status = ANY (ARRAY['pending'::text, 'exporting'::text, 'held'::text, 'exported'::text, 'empty'::text])))
);
CREATE TABLE public.payout_instruction (
    "position" bigint NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    source uuid,
    message_id uuid,
    payment_id text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C",
    sequence integer NOT NULL,
    answer text NOT NULL,
    batch text COLLATE pg_catalog."C",
    business_time timestamp with time zone,
    cents bigint,
    cancelled boolean DEFAULT false NOT NULL,
    late text DEFAULT ''::text NOT NULL,
    end_to_end_id text,
    name text,
    iban text,
    bic text,
    reference text,
    fingerprint bytea,
    CONSTRAINT payout_instruction_cents_check CHECK (((cents >= 1) AND (cents <= '99999999999'::bigint))),
    CONSTRAINT payout_instruction_check CHECK (((sequence = 1) OR ((sequence > 1) AND (operation = 'cancel'::text)))),
    CONSTRAINT payout_instruction_check1 CHECK (((operation = 'cancel'::text) OR (ROW(batch, business_time, cents, end_to_end_id, name, iban, bic, reference, fingerprint) IS NOT NULL))),
    CONSTRAINT payout_instruction_operation_check CHECK ((operation = ANY (ARRAY['pay'::text, 'cancel'::text])))
);
ALTER TABLE public.payout_instruction ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.payout_instruction_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW public.payout_payment AS
 SELECT i.payment_id,
        CASE
            WHEN i.cancelled THEN 'cancelled'::text
            ELSE b.status
        END AS status,
    i.batch,
    b.business_date,
    b.cutoff,
    i.late,
    i.business_time,
    i.cents,
    i.name,
    i.iban,
    i.bic,
    i.reference,
    i.end_to_end_id,
    i.answer,
    i.fingerprint
   FROM (public.payout_instruction i
     JOIN public.payout_batch b ON ((b.id = i.batch)))
  WHERE (i.operation = 'pay'::text);
ALTER TABLE ONLY amends.inbox ATTACH PARTITION amends.inbox_default DEFAULT;
ALTER TABLE ONLY amends.outbox ATTACH PARTITION amends.outbox_default DEFAULT;
INSERT INTO amends.consumers VALUES ('payouts', 'amends.payouts.send', 'amends.payouts.success', 'pubsub', 'cloudevents', NULL, '00:00:00.5', '00:00:01', 10, false, '-infinity', NULL);
INSERT INTO amends.engine_migrations VALUES (1, 0, true, '2020-06-03 12:29:33.406348');
INSERT INTO amends.engine_migrations VALUES (2, 1, true, '2020-06-03 12:29:33.423841');
INSERT INTO amends.engine_migrations VALUES (3, 2, true, '2020-06-03 12:29:33.509432');
INSERT INTO amends.engine_migrations VALUES (4, 3, true, '2020-06-03 12:29:33.523133');
INSERT INTO amends.engine_migrations VALUES (5, 4, true, '2020-06-03 12:29:33.53694');
INSERT INTO amends.flows VALUES ('payouts', 'GenerateBankFile', '2020-06-03 12:29:34.553613+00', '-infinity');
INSERT INTO amends.history VALUES (1, '01a2b253-ecfb-7ebc-bd70-1bb5e59c4795', '2020-06-03 12:29:34.33544+00', '2020-06-03 12:29:34.564133+00', 1, 0, false, 'applied', 'payouts', 'GenerateBankFile', NULL, 'af6edcc6-9e2f-4456-8676-886072c6b8f4', NULL, NULL, '{"status":"held"}', '{"batch":"B1.M1.EUR.2020-06-02.1"}');
INSERT INTO amends.identity VALUES ('aacaea5a-ec79-4849-ab91-1b6101c0c489', true, NULL);
INSERT INTO amends.inbox_default VALUES ('01a2b253-ecfb-7ebc-bd70-1bb5e59c4795', 'aacaea5a-ec79-4849-ab91-1b6101c0c489', '2020-06-03 12:29:34.33544+00', '2020-06-03 12:29:34.438207+00', NULL, 'payouts', 'GenerateBankFile', 'applied', 'af6edcc6-9e2f-4456-8676-886072c6b8f4', NULL, '{"status":"held"}');
INSERT INTO amends.jobs VALUES ('purge', '2020-06-03 12:29:34.273085+00', NULL);
INSERT INTO amends.jobs VALUES ('resend', '2020-06-03 12:29:34.613931+00', NULL);
INSERT INTO amends.payouts_migrations VALUES (1, 0, true, '2020-06-03 12:29:33.599097');
INSERT INTO amends.payouts_migrations VALUES (2, 1, true, '2020-06-03 12:29:33.618593');
INSERT INTO amends.saga_definitions VALUES ('payout-batch', 1, '{"name": "payout-batch", "edges": [{"to": "exporting", "from": "pending", "label": "timer cut-off"}, {"to": "exporting", "from": "pending", "label": "BatchClosed"}, {"to": "exported", "from": "exporting", "label": "BankFileGenerated"}, {"to": "exporting", "from": "exporting", "label": "GenerateBankFile applied"}, {"to": "held", "from": "exporting", "label": "GenerateBankFile applied"}, {"to": "empty", "from": "exporting", "label": "GenerateBankFile applied"}, {"to": "exporting", "from": "exporting", "label": "GenerateBankFile rejected"}, {"to": "exporting", "from": "exporting", "label": "timer retry"}, {"to": "exported", "from": "held", "label": "BankFileGenerated"}, {"to": "exporting", "from": "held", "label": "BatchReleased"}], "nodes": [{"name": "pending", "status": "running"}, {"name": "exporting", "status": "running"}, {"name": "held", "status": "running"}, {"name": "exported", "status": "completed"}, {"name": "empty", "status": "completed"}], "version": 1}', '2020-06-03 12:29:34.053576+00');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 1, '2020-06-03 12:29:34.299317+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 2, '2020-06-03 12:29:34.299317+00', NULL, false, 'start', 'led to', 'pending');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 3, '2020-06-03 12:29:34.351223+00', NULL, false, 'timer cut-off', 'led to', 'exporting');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 4, '2020-06-03 12:29:34.351223+00', '01a2b253-ecfb-7ebc-bd70-1bb5e59c4795', false, 'GenerateBankFile', 'sent', 'to payouts');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 5, '2020-06-03 12:29:34.445615+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 6, '2020-06-03 12:29:34.445615+00', NULL, false, 'start', 'led to', 'pending');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 7, '2020-06-03 12:29:34.586257+00', '01a2b253-ecfb-7ebc-bd70-1bb5e59c4795', false, 'GenerateBankFile applied', 'led to', 'held');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (2, '2020-06-03 12:29:34.324539+00', '2020-06-03 12:29:34.445615+00', '2200-06-03 14:05:00+00', NULL, 1, 1, 0, false, false, 'payout-batch', 'B1.M1.EUR.2200-06-03.1', 'running', 'pending', 'fd77d0fa-8998-49c9-958e-cfcde6636dc4', NULL, '{"cutoff":"2200-06-03T14:00:00Z","due_time":"2200-06-03T14:05:00Z","file":"pending","payments":0,"failures":0}', '{"begun":true,"timers":{"cut-off":"2200-06-03T14:05:00Z"}}');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (1, '2020-06-03 12:29:34.241677+00', '2020-06-03 12:29:34.586257+00', 'infinity', NULL, 1, 3, 0, false, false, 'payout-batch', 'B1.M1.EUR.2020-06-02.1', 'running', 'held', 'af6edcc6-9e2f-4456-8676-886072c6b8f4', NULL, '{"cutoff":"2020-06-02T14:00:00Z","due_time":"2020-06-02T14:05:00Z","file":"held","payments":0,"failures":0}', '{"begun":true}');
INSERT INTO amends.sources VALUES ('payouts', 'aacaea5a-ec79-4849-ab91-1b6101c0c489', '2020-06-03 12:29:34.294121+00', NULL);
INSERT INTO amends.unrouted VALUES ('01a2b253-ecb5-7ae5-9ca9-e3048936002c', '2020-06-03 12:29:34.271775+00', 'PaymentAccepted');
INSERT INTO amends.unrouted VALUES ('01a2b253-ed09-7810-baac-e58341614819', '2020-06-03 12:29:34.367229+00', 'PaymentAccepted');
INSERT INTO amends.unrouted VALUES ('01a2b253-ed7a-759f-9b55-6cd4df1761e9', '2020-06-03 12:29:34.459234+00', 'PaymentAccepted');
INSERT INTO amends.unrouted VALUES ('01a2b253-ed8d-7804-a5f9-603bee6a7908', '2020-06-03 12:29:34.478311+00', 'PaymentCancelled');
INSERT INTO public.payout_account VALUES ('B1', 'M1', 'EUR', 'Nord', 'DE89370400440532013000', '', '16:00:00', 'Europe/Berlin', 300, 'next-day', '{}');
INSERT INTO public.payout_batch VALUES ('B1.M1.EUR.2200-06-03.1', 'B1', 'M1', 'EUR', '2200-06-03', 1, '2200-06-03 14:00:00+00', '2200-06-03 14:05:00+00', 'pending', NULL, '', NULL, '', '', '', NULL, 0, '', '', false, '');
INSERT INTO public.payout_batch VALUES ('B1.M1.EUR.2020-06-02.1', 'B1', 'M1', 'EUR', '2020-06-02', 1, '2020-06-02 14:00:00+00', '2020-06-02 14:05:00+00', 'held', '2020-06-03 12:29:34.464823+00', '4WB4UYGUE6S2RPPV2CPSG7JJWN', '2020-06-02', 'Nord', 'DE89370400440532013000', '', 1, 1, '', '', false, '');
INSERT INTO public.payout_instruction OVERRIDING SYSTEM VALUE VALUES (1, '2020-06-03 12:29:34.25768+00', NULL, NULL, 'overdue', 'pay', 1, 'accepted', 'B1.M1.EUR.2020-06-02.1', '2020-06-02 09:00:00+00', 1, false, '', 'overdue', 'Wurth', 'NL91ABNA0417164300', '', 'Invoice 7', '\x1ad1f489363a86130f9c16545ff825ec92336bc6e788b1007e8dcc41ef2d371d');
INSERT INTO public.payout_instruction OVERRIDING SYSTEM VALUE VALUES (2, '2020-06-03 12:29:34.336331+00', NULL, NULL, 'kept', 'pay', 1, 'accepted', 'B1.M1.EUR.2200-06-03.1', '2200-06-03 09:00:00+00', 2, false, '', 'kept', 'Wurth', 'NL91ABNA0417164300', '', 'Invoice 7', '\xe401d044b8063fed18ab840cbc3a1acfd4d103b8fc867280a9d7a7d2622a9d7e');
INSERT INTO public.payout_instruction OVERRIDING SYSTEM VALUE VALUES (3, '2020-06-03 12:29:34.452731+00', NULL, NULL, 'cancelled', 'pay', 1, 'accepted', 'B1.M1.EUR.2200-06-03.1', '2200-06-03 09:00:00+00', 4, true, '', 'cancelled', 'Wurth', 'NL91ABNA0417164300', '', 'Invoice 7', '\xf65ecf00e6a155e1b66960e4f53d8fdc51c15b4418c6da2c76a143017370cf11');
INSERT INTO public.payout_instruction OVERRIDING SYSTEM VALUE VALUES (4, '2020-06-03 12:29:34.478801+00', NULL, NULL, 'cancelled', 'cancel', 1, 'cancelled', 'B1.M1.EUR.2200-06-03.1', NULL, NULL, false, '', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.payout_instruction OVERRIDING SYSTEM VALUE VALUES (5, '2020-06-03 12:29:34.506929+00', NULL, NULL, 'forestalled', 'cancel', 1, 'remembered', NULL, NULL, NULL, false, '', NULL, NULL, NULL, NULL, NULL, NULL);
SELECT pg_catalog.setval('amends.actions_id_seq', 1, false);
SELECT pg_catalog.setval('amends.engine_migrations_id_seq', 5, true);
SELECT pg_catalog.setval('amends.outbox_id', 1, true);
SELECT pg_catalog.setval('amends.payouts_migrations_id_seq', 2, true);
SELECT pg_catalog.setval('amends.saga_history_id_seq', 7, true);
SELECT pg_catalog.setval('amends.saga_mail_id_seq', 1, true);
SELECT pg_catalog.setval('amends.sagas_id_seq', 2, true);
SELECT pg_catalog.setval('public.payout_instruction_position_seq', 5, true);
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
ALTER TABLE ONLY amends.payouts_migrations
    ADD CONSTRAINT payouts_migrations_pkey PRIMARY KEY (id);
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
ALTER TABLE ONLY public.payout_account
    ADD CONSTRAINT payout_account_pkey PRIMARY KEY (bank, merchant);
ALTER TABLE ONLY public.payout_batch
    ADD CONSTRAINT payout_batch_bank_merchant_currency_business_date_sequence_key UNIQUE (bank, merchant, currency, business_date, sequence);
ALTER TABLE ONLY public.payout_batch
    ADD CONSTRAINT payout_batch_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.payout_instruction
    ADD CONSTRAINT payout_instruction_pkey PRIMARY KEY (payment_id, operation, sequence);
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
CREATE UNIQUE INDEX payout_batch_msg_id ON public.payout_batch USING btree (msg_id) WHERE (msg_id <> ''::text);
CREATE INDEX payout_instruction_file ON public.payout_instruction USING btree (batch, "position") WHERE ((operation = 'pay'::text) AND (NOT cancelled));
CREATE UNIQUE INDEX payout_instruction_message ON public.payout_instruction USING btree (message_id, source) WHERE (message_id IS NOT NULL);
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
ALTER TABLE ONLY public.payout_batch
    ADD CONSTRAINT payout_batch_bank_merchant_fkey FOREIGN KEY (bank, merchant) REFERENCES public.payout_account(bank, merchant);
