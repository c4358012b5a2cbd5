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
CREATE TYPE amends.claimed AS (
	message_id uuid,
	id bigint,
	attempt integer,
	create_time bigint,
	deadline bigint,
	key text,
	correlation_id text,
	traceparent text,
	revoked boolean,
	size integer,
	payload json,
	headers jsonb,
	summary json
);
CREATE FUNCTION amends.admit(for_consumer text, from_source uuid, presumed text, ids uuid[], times bigint[], types text[], correlation_ids text[], deadlines bigint[], revokes boolean[]) RETURNS json
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    who      text COLLATE "C" := for_consumer;
    inserted uuid[];
    oldest   timestamptz;
    rejected json;
    purged   timestamptz;
    too_old  uuid[];
BEGIN
    WITH new AS (
        INSERT INTO amends.inbox (consumer, source, message_id, type, message_time, correlation_id, reason, verdict)
        SELECT who, from_source, f.id, coalesce(f.type, types[1]), timestamptz 'epoch' + f.time * interval '1 microsecond',
               nullif(f.correlation_id, ''), r.reason, CASE WHEN r.reason IS NULL THEN nullif(presumed, '') ELSE 'rejected' END
        FROM unnest(ids, times, types, correlation_ids, deadlines, revokes) AS f (id, time, type, correlation_id, deadline, revoked),
             LATERAL (SELECT CASE
                 WHEN timestamptz 'epoch' + f.deadline * interval '1 microsecond' <= statement_timestamp() THEN 'deadline passed'
                 WHEN f.revoked THEN 'revoked by the sender' END) AS r (reason)
        ON CONFLICT DO NOTHING
        RETURNING message_id, message_time, reason)
    SELECT array_agg(message_id), min(message_time), json_object_agg(message_id, reason) FILTER (WHERE reason IS NOT NULL)
    INTO inserted, oldest, rejected FROM new;
    -- Purge commits a horizon before it deletes below it. So an insert that succeeded
    -- because of a purge is followed by a statement that sees why.
    SELECT horizon INTO purged FROM amends.sources WHERE consumer = who AND source = from_source;
    IF oldest < purged THEN
        WITH deleted AS (
            DELETE FROM amends.inbox
            WHERE consumer = who AND source = from_source AND message_id = ANY (inserted) AND message_time + '0' < purged
            RETURNING message_id)
        SELECT array_agg(message_id) INTO too_old FROM deleted;
    END IF;
    IF cardinality(inserted) = cardinality(ids) AND rejected IS NULL AND too_old IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN json_build_object('inserted', inserted, 'rejected', rejected, 'too_old', too_old,
                             'horizon', (extract(epoch FROM greatest(least(purged, '9999-01-01Z'), 'epoch')) * 1000000)::bigint);
END
$$;
CREATE FUNCTION amends.admit_one(for_consumer text, from_source uuid, presumed text, id uuid, micros bigint, of_type text, correlation text) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    sent timestamptz := timestamptz 'epoch' + micros * interval '1 microsecond';
BEGIN
    INSERT INTO amends.inbox (consumer, source, message_id, type, message_time, correlation_id, verdict)
    VALUES (for_consumer, from_source, id, of_type, sent, correlation, presumed)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    PERFORM FROM amends.sources WHERE consumer = for_consumer COLLATE "C" AND source = from_source AND horizon > sent;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    DELETE FROM amends.inbox WHERE message_id = id AND source = from_source AND consumer = for_consumer COLLATE "C";
    RETURN amends.admit(for_consumer, from_source, presumed, ARRAY[id], ARRAY[micros], ARRAY[of_type], NULL, NULL, NULL);
END
$$;
CREATE FUNCTION amends.before_handler(idle_milliseconds text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    ignored text;
BEGIN
    ignored := set_config('idle_in_transaction_session_timeout', idle_milliseconds, true);
    ignored := set_config('amends.session_authorization', current_setting('session_authorization'), true);
    ignored := set_config('amends.role', current_setting('role'), true);
    ignored := set_config('amends.synchronous_commit', current_setting('synchronous_commit'), true);
    RETURN CASE WHEN pg_is_in_recovery() OR current_setting('default_transaction_read_only') = 'on' THEN 2
                WHEN current_setting('synchronous_standby_names') <> '' THEN 1 ELSE 0 END;
END
$$;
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
CREATE FUNCTION amends.checked_headers(given json) RETURNS jsonb
    LANGUAGE plpgsql
    AS $_$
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
$_$;
CREATE FUNCTION amends.claim(to_consumer text, of_type text, in_format text, lock_key integer, due_floor timestamp with time zone, sent_floor timestamp with time zone, max_frames integer, max_bytes integer, max_rows integer, with_resends boolean, with_revokes boolean, waits_for_standby boolean) RETURNS SETOF amends.claimed
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    revoke_limit CONSTANT integer := 512;
    silent_limit CONSTANT integer := 16;
    who        text COLLATE "C" := to_consumer;
    what       text COLLATE "C" := of_type;
    c          amends.consumers;
    f          amends.flows;
    moment     timestamptz;
    timeout    interval;
    flight     record;
    flow_state text;
    room       integer;
    revokes    tid[];
    resends    tid[];
    due        tid[];
    parked     integer := 0;
BEGIN
    -- A frame must not state a row that a synchronous standby may lack. The caller
    -- comes again, in a transaction whose commit waits for the standby.
    IF NOT waits_for_standby AND current_setting('synchronous_standby_names') <> '' THEN
        RETURN;
    END IF;
    -- Losing a claim in a crash costs only a repeated frame.
    PERFORM set_config('synchronous_commit', 'off', true);
    -- Claims for one consumer take turns, or two would each fill the same room.
    PERFORM pg_advisory_xact_lock(1634561636, lock_key);
    moment := clock_timestamp();
    SELECT * INTO c FROM amends.consumers WHERE name = who;
    IF NOT FOUND OR c.paused OR c.format <> in_format THEN
        RETURN NEXT json_populate_record(NULL::amends.claimed, '{"summary": {"state": "paused"}}');
        RETURN;
    END IF;
    SELECT * INTO f FROM amends.flows WHERE consumer = who AND type = what;
    IF NOT FOUND THEN
        INSERT INTO amends.flows (consumer, type) VALUES (who, what) ON CONFLICT DO NOTHING;
        SELECT * INTO f FROM amends.flows WHERE consumer = who AND type = what;
    END IF;
    timeout := least(c.resend_after, '5 seconds');
    IF f.window_time > moment - interval '10 seconds' THEN
        max_frames := least(max_frames, f.window_frames);
    END IF;
    -- A frame is in flight if it is recent, or if the consumer has answered no later one.
    SELECT count(*) FILTER (WHERE is_new) AS new_frames, coalesce(sum(size) FILTER (WHERE is_new), 0) AS new_bytes,
           count(*) FILTER (WHERE revoked) AS revoke_frames, coalesce(sum(size) FILTER (WHERE revoked), 0) AS revoke_bytes,
           count(*) AS frames, coalesce(sum(size), 0) AS bytes, min(send_time) AS oldest
    INTO flight
    FROM (SELECT send_time, revoked, NOT revoked AND attempt <= failed_attempt + 1 AS is_new, coalesce(size, 0) + 512 AS size
          FROM amends.outbox
          WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = who AND type = what
            AND send_time >= greatest(sent_floor, least(f.answered_through, moment - timeout))
          ORDER BY send_time LIMIT 8192) unanswered;
    flow_state := 'open';
    room := max_frames - flight.new_frames;
    IF flight.oldest <= moment - timeout AND f.reply_time <= moment - timeout THEN
        flow_state := 'silent';
        room := least(max_frames, silent_limit) - flight.new_frames;
    END IF;
    IF with_revokes THEN
        SELECT array_agg(ctid) INTO revokes
        FROM (SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM (
            SELECT ctid, coalesce(size, octet_length(payload::text)) + 512 AS size FROM amends.outbox
            WHERE revoked AND state = 'pending' AND send_time IS NULL AND consumer = who AND type = what AND due_time <= moment
            ORDER BY id LIMIT greatest(revoke_limit - flight.revoke_frames, 0) FOR UPDATE SKIP LOCKED) locked) sized
        WHERE bytes - size < max_bytes / 4 - flight.revoke_bytes;
        RETURN QUERY SELECT * FROM amends.mark_sent(who, revokes, moment);
    END IF;
    -- The resend job has marked these, and the consumer has answered later frames.
    IF with_resends AND flow_state <> 'silent' THEN
        SELECT array_agg(ctid) INTO resends
        FROM (SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM (
            SELECT ctid, coalesce(size, 0) + 512 AS size FROM amends.outbox
            WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = who AND type = what
              AND send_time <= c.resend_before AND send_time < least(f.answered_through, moment)
            ORDER BY send_time
            LIMIT greatest(least(max_frames / 2 - (flight.frames - flight.new_frames - flight.revoke_frames), max_rows), 0)
            FOR UPDATE SKIP LOCKED) locked) sized
        WHERE bytes - size < max_bytes / 2 - (flight.bytes - flight.new_bytes - flight.revoke_bytes);
        RETURN QUERY SELECT * FROM amends.mark_sent(who, resends, moment);
    END IF;
    IF room > 0 AND flight.new_bytes < max_bytes THEN
        SELECT * INTO due, parked
        FROM amends.lock_due(who, what, due_floor, moment, least(room, max_rows), max_bytes - flight.new_bytes);
    ELSIF flow_state = 'open' THEN
        flow_state := 'full';
    END IF;
    -- A probe prefers due rows, since the unanswered ones may never be answered.
    -- In the bare format a refusal is silence too, so a probe is a whole batch.
    IF flow_state = 'silent' AND due IS NULL AND max_rows > 0 AND f.probe_time <= moment - least(c.resend_after, '1 second') THEN
        room := CASE WHEN c.format = 'bare' THEN max_rows ELSE 1 END;
        SELECT * INTO due, parked FROM amends.lock_due(who, what, due_floor, moment, room, max_bytes / 4);
        SELECT due || array_agg(ctid) INTO due
        FROM (SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM (
            SELECT ctid, coalesce(size, 0) + 512 AS size FROM amends.outbox
            WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = who AND type = what
              AND send_time <= c.resend_before AND send_time < moment
            ORDER BY send_time LIMIT room - coalesce(cardinality(due), 0) - parked FOR UPDATE SKIP LOCKED) locked) sized
        WHERE bytes - size < max_bytes / 4;
        IF due IS NOT NULL THEN
            UPDATE amends.flows SET probe_time = moment WHERE consumer = who AND type = what;
        END IF;
    END IF;
    IF due IS NOT NULL THEN
        RETURN QUERY SELECT * FROM amends.mark_sent(who, due, moment);
    END IF;
    RETURN QUERY
    SELECT NULL::uuid, NULL::bigint, NULL::integer, NULL::bigint, NULL::bigint, NULL, NULL, NULL, NULL::boolean, NULL::integer,
           NULL::json, NULL::jsonb, json_build_object(
        'state', flow_state,
        'source', (SELECT source FROM amends.identity WHERE single),
        'paired', c.paired_with,
        'parked', parked,
        'frames', flight.frames,
        'bytes', flight.bytes,
        'sent_floor', (extract(epoch FROM greatest(least(flight.oldest, moment), 'epoch')) * 1000000)::bigint,
        'due', (SELECT (extract(epoch FROM greatest(due_time, 'epoch')) * 1000000)::bigint FROM amends.outbox
                WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL
                  AND consumer = who AND type = what AND due_time BETWEEN due_floor AND moment
                ORDER BY due_time LIMIT 1),
        'resends', with_resends AND (
            SELECT true FROM amends.outbox
            WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = who AND type = what AND send_time <= c.resend_before
            ORDER BY send_time LIMIT 1) IS NOT NULL,
        'revokes', with_revokes AND (
            SELECT true FROM amends.outbox
            WHERE revoked AND state = 'pending' AND send_time IS NULL AND consumer = who AND type = what AND due_time <= moment
            ORDER BY id LIMIT 1) IS NOT NULL);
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
    paired_with uuid,
    other_identity uuid,
    other_time timestamp with time zone,
    unrouted_types text[] DEFAULT '{}'::text[] NOT NULL,
    CONSTRAINT consumers_max_failures_check CHECK ((max_failures > 0)),
    CONSTRAINT consumers_resend_after_check CHECK ((resend_after > '00:00:00'::interval)),
    CONSTRAINT consumers_retry_after_check CHECK ((retry_after > '00:00:00'::interval))
);
CREATE FUNCTION amends.enqueue(message_id uuid, consumer amends.consumers, type text, payload json, key text, not_before timestamp with time zone, deadline timestamp with time zone, correlation_id text, headers jsonb DEFAULT NULL::jsonb, publish_time timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS void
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
                               create_time, update_time, due_time, deadline, headers, publish_time)
    VALUES (message_id, consumer.name, type, payload, octet_length(payload::text), nullif(key, ''),
            nullif(correlation_id, ''), moment, moment, greatest(not_before, moment), deadline, headers, publish_time);
END
$$;
CREATE FUNCTION amends.first_message(consumer text, key text, new_id uuid, type text, payload json) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION amends.keep_not_before() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.not_before := NEW.due_time;
    RETURN NEW;
END
$$;
CREATE FUNCTION amends.lock_due(to_consumer text, of_type text, floor timestamp with time zone, moment timestamp with time zone, max_frames integer, max_bytes bigint, OUT chosen tid[], OUT parked integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    who          text COLLATE "C" := to_consumer;
    what         text COLLATE "C" := of_type;
    followers    uuid[];
    predecessors uuid[];
BEGIN
    SELECT array_agg(ctid) FILTER (WHERE behind IS NULL AND bytes - size < max_bytes),
           array_agg(message_id) FILTER (WHERE behind IS NOT NULL), array_agg(behind) FILTER (WHERE behind IS NOT NULL)
    INTO chosen, followers, predecessors
    FROM (SELECT *, sum(size) FILTER (WHERE behind IS NULL) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM (
        SELECT ctid, message_id, coalesce(size, octet_length(payload::text)) + 512 AS size,
               CASE WHEN key IS NOT NULL AND NOT revoked THEN (
                   SELECT p.message_id FROM amends.outbox p
                   WHERE p.consumer = who AND p.key = o.key AND p.id < o.id AND p.state IN ('pending', 'dead')
                   ORDER BY p.id DESC LIMIT 1) END AS behind
        FROM amends.outbox o
        WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL
          AND consumer = who AND type = what AND due_time BETWEEN floor AND moment
        ORDER BY due_time LIMIT max_frames FOR UPDATE SKIP LOCKED) locked) sized;
    -- A row is parked only while its predecessor is locked and has no verdict. Whoever
    -- records that verdict waits for the lock, and then sees the parking and undoes
    -- it. Otherwise the row stays due, for the next claim.
    parked := 0;
    FOR i IN 1 .. coalesce(cardinality(followers), 0) LOOP
        PERFORM FROM amends.outbox
        WHERE message_id = predecessors[i] AND consumer = who AND state NOT IN ('applied', 'rejected')
        FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            UPDATE amends.outbox SET parked_behind = predecessors[i] WHERE message_id = followers[i] AND consumer = who;
            parked := parked + 1;
        END IF;
    END LOOP;
END
$$;
CREATE FUNCTION amends.lock_due_saga(names text[], versions integer[], starveds boolean[], floors text[], skip bigint[]) RETURNS TABLE(id bigint, name text, version integer, key text, turn integer, mail integer, status text, state text, correlation_id text, traceparent text, headers jsonb, data json, progress json, create_time timestamp with time zone, due_time timestamp with time zone, now timestamp with time zone, starved boolean, lease_time timestamp with time zone, patched boolean)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT s.* FROM unnest(names, versions, starveds, floors) AS q (queue_name, queue_version, queue_starved, queue_floor), LATERAL (
        SELECT id, name, version, key, turn, mail, status, state, correlation_id, traceparent, headers, data, progress, create_time,
               greatest(least(due_time, statement_timestamp()), 'epoch'), statement_timestamp(), starved, lease_time, patch_turn IS NOT NULL
        FROM amends.sagas
        WHERE name = queue_name AND version = queue_version AND starved = queue_starved AND due_time <= statement_timestamp()
          AND due_time >= coalesce(nullif(queue_floor, '')::timestamptz, '-infinity')
          AND id <> ALL (coalesce(skip, '{}'))
        ORDER BY due_time LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) s
    LIMIT 1;
END
$$;
CREATE FUNCTION amends.mark_sent(to_consumer text, locked tid[], moment timestamp with time zone) RETURNS SETOF amends.claimed
    LANGUAGE plpgsql
    SET enable_indexscan TO 'off'
    SET enable_tidscan TO 'on'
    AS $$
BEGIN
    RETURN QUERY
    UPDATE amends.outbox
    SET attempt = attempt % 2147483647 + 1, send_time = moment, update_time = moment,
        size = least(coalesce(size, octet_length(payload::text)), 1e9::integer),
        revoked = (revoked OR deadline <= moment) IS TRUE,
        headers_attempt = CASE WHEN headers IS NOT NULL THEN attempt % 2147483647 + 1 END
    WHERE consumer = to_consumer COLLATE "C" AND ctid = ANY (locked)
    RETURNING message_id, id, attempt,
              CASE WHEN isfinite(create_time) AND create_time < '10000-01-01Z' THEN (date_part('epoch', create_time) * 1e6)::bigint END,
              CASE WHEN isfinite(deadline) AND deadline < '10000-01-01Z' THEN (date_part('epoch', deadline) * 1e6)::bigint END,
              key, correlation_id, traceparent, revoked, size, CASE WHEN size <= 1048576 THEN payload END, headers, NULL::json;
END
$$;
CREATE FUNCTION amends.message_digest(type text, payload json) RETURNS bytea
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN sha256(textsend(to_json(type)::text || payload::jsonb::text));
EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
    RETURN sha256(textsend(to_json(type)::text || payload::text));
END
$$;
CREATE FUNCTION amends.new_message_id() RETURNS uuid
    LANGUAGE sql
    RETURN (((lpad(to_hex(((EXTRACT(epoch FROM clock_timestamp()) * (1000)::numeric))::bigint), 12, '0'::text) || '7'::text) || "right"(replace((gen_random_uuid())::text, '-'::text, ''::text), 19)))::uuid;
CREATE FUNCTION amends.note_holding(from_consumer text, ids uuid[], room integer) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    who     text COLLATE "C" := from_consumer;
    what    text COLLATE "C";
    moment  timestamptz := clock_timestamp();
    timeout interval := (SELECT least(resend_after, '5 seconds') FROM amends.consumers WHERE name = who);
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    -- A row whose revoke is in flight is left alone, as that frame is not the one that is held.
    SELECT type INTO what FROM amends.outbox
    WHERE consumer = who AND message_id = ANY (ids) AND state || '' = 'pending' AND send_time < moment AND NOT revoked
    LIMIT 1;
    -- Several senders may get the same note, and several replicas may hold the same
    -- messages. A row that was sent or renewed just now is not written again.
    UPDATE amends.outbox SET send_time = moment
    WHERE consumer = who AND message_id = ANY (ARRAY(
        SELECT message_id FROM amends.outbox
        WHERE consumer = who AND message_id = ANY (ids) AND state || '' = 'pending' AND send_time < moment - timeout / 10 AND NOT revoked
        FOR UPDATE SKIP LOCKED));
    UPDATE amends.flows
    SET reply_time = greatest(reply_time, moment), answered_through = greatest(answered_through, moment), window_time = moment,
        window_frames = greatest(2, room::bigint + (SELECT count(*) FROM (
            SELECT FROM amends.outbox
            WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = who AND type = what AND send_time >= moment - timeout
            ORDER BY send_time LIMIT 8192) in_flight))
    WHERE consumer = who AND type = what;
    RETURN what;
END
$$;
CREATE FUNCTION amends.note_reply(from_consumer text, of_type text, sent timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    who  text COLLATE "C" := from_consumer;
    what text COLLATE "C" := of_type;
    gap  interval := (SELECT least(resend_after, '5 seconds') / 2 FROM amends.consumers WHERE name = who);
BEGIN
    UPDATE amends.flows
    SET reply_time = greatest(reply_time, statement_timestamp()), answered_through = greatest(answered_through, sent)
    WHERE consumer = who AND type = what AND (reply_time < statement_timestamp() - gap OR answered_through < sent - gap);
END
$$;
CREATE FUNCTION amends.oldest_message(of_consumer text, OUT oldest timestamp with time zone, OUT pages bigint) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    before bigint := amends.pages_read('amends.outbox');
    who    text COLLATE "C" := of_consumer;
BEGIN
    WITH RECURSIVE head AS (
        (SELECT type, due_time FROM amends.outbox
         WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL AND consumer = who
         ORDER BY type, due_time LIMIT 1)
        UNION ALL
        SELECT next.* FROM head, LATERAL (
            SELECT type, due_time FROM amends.outbox
            WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL AND consumer = who AND type > head.type
            ORDER BY type, due_time LIMIT 1) next)
    SELECT least(
        (SELECT min(due_time) FROM head WHERE isfinite(due_time)),
        (SELECT min(create_time) FROM (
             SELECT create_time FROM amends.outbox
             WHERE state = 'pending' AND isfinite(send_time) AND consumer = who ORDER BY send_time) sent
         WHERE isfinite(create_time)),
        (SELECT create_time FROM amends.outbox
         WHERE (due_time <> create_time OR state <> 'pending' OR parked_behind IS NOT NULL) AND isfinite(create_time)
           AND consumer = who
         ORDER BY create_time LIMIT 1))
    INTO oldest;
    pages := amends.pages_read('amends.outbox') - before;
END
$$;
CREATE FUNCTION amends.pages_read(of_table regclass) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN pg_stat_get_xact_blocks_fetched(of_table)
        + (SELECT coalesce(sum(pg_stat_get_xact_blocks_fetched(relid)), 0) FROM pg_partition_tree(of_table) WHERE level > 0);
END
$$;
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
CREATE FUNCTION amends.poll(since timestamp with time zone, handlers text[]) RETURNS TABLE(kind text, consumer text, type text, "time" timestamp with time zone, oldest_xid bigint, next_xid bigint, consumers bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
DECLARE
    row_limit CONSTANT integer := 2000;
    oldest xid8 := pg_snapshot_xmin(pg_current_snapshot());
BEGIN
    RETURN QUERY
    SELECT 'poll', NULL, NULL, statement_timestamp(), oldest::text::bigint, oldest::text::bigint + age(xid(oldest)),
           (SELECT sum(version)::bigint FROM (SELECT xmin::text::bigint AS version FROM amends.consumers ORDER BY name) c)
    UNION ALL
    SELECT CASE WHEN sum(count(*)) OVER () = row_limit THEN 'too many' WHEN revoked THEN 'revoke' ELSE 'due' END,
           consumer, type, min(due_time), NULL, NULL, NULL
    FROM (SELECT consumer, type, revoked, due_time FROM amends.outbox
          WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL AND isfinite(due_time)
            AND due_time BETWEEN since AND statement_timestamp()
          ORDER BY due_time LIMIT row_limit) due
    GROUP BY consumer, type, revoked
    UNION ALL
    (SELECT 'deadline', NULL, NULL, NULL, NULL, NULL, NULL FROM amends.outbox
     WHERE deadline BETWEEN since AND statement_timestamp() AND NOT revoked AND state IN ('pending', 'dead')
     ORDER BY deadline LIMIT 1)
    UNION ALL
    (SELECT 'verdict', NULL, NULL, NULL, NULL, NULL, NULL
     FROM unnest(handlers) AS h (name), unnest(ARRAY['applied', 'rejected']) AS v (verdict), LATERAL (
         SELECT FROM amends.outbox
         WHERE state IN ('applied', 'rejected') AND coalesce(listener, type) = h.name COLLATE "C"
           AND state = v.verdict COLLATE "C" AND due_time BETWEEN since AND statement_timestamp()
         ORDER BY due_time LIMIT 1) stored
     LIMIT 1);
END
$$;
CREATE FUNCTION amends.publish(type text, payload json, key text DEFAULT NULL::text, not_before timestamp with time zone DEFAULT NULL::timestamp with time zone, deadline timestamp with time zone DEFAULT NULL::timestamp with time zone, correlation_id text DEFAULT NULL::text, headers json DEFAULT NULL::json, idempotency_key text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION amends.refuse_when_fenced() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE EXCEPTION 'cannot write to amends.%: the server is read-only (default_transaction_read_only is on)', TG_TABLE_NAME
        USING ERRCODE = 'read_only_sql_transaction';
END
$$;
CREATE FUNCTION amends.scan(grace interval) RETURNS TABLE(kind text, consumer text, type text, "time" timestamp with time zone, pages bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
#variable_conflict use_column
DECLARE
    before bigint := amends.pages_read('amends.outbox');
BEGIN
    RETURN QUERY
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
    SELECT CASE WHEN (SELECT true FROM amends.outbox
                      WHERE revoked AND state = 'pending' AND send_time IS NULL AND consumer = head.consumer AND type = head.type
                      ORDER BY id LIMIT 1) THEN 'revoke' ELSE 'due' END,
           consumer, type, due_time, NULL::bigint
    FROM head WHERE due_time <= statement_timestamp();
    RETURN QUERY
    WITH RECURSIVE head AS (
        (SELECT consumer, type, send_time FROM amends.outbox
         WHERE state = 'pending' AND send_time IS NOT NULL
         ORDER BY consumer, type, send_time LIMIT 1)
        UNION ALL
        SELECT next.* FROM head, LATERAL (
            SELECT consumer, type, send_time FROM amends.outbox
            WHERE state = 'pending' AND send_time IS NOT NULL AND (consumer, type) > (head.consumer, head.type)
            ORDER BY consumer, type, send_time LIMIT 1) next)
    SELECT found.kind, consumer, type, NULL::timestamptz, NULL::bigint
    FROM head, LATERAL (SELECT * FROM amends.consumers WHERE name = head.consumer OFFSET 0) c, LATERAL (
        SELECT 'overdue' WHERE head.send_time <= c.resend_before
        UNION ALL
        (SELECT 'unmarked' FROM amends.outbox
         WHERE NOT c.paused AND state = 'pending' AND send_time IS NOT NULL AND consumer = head.consumer AND type = head.type
           AND send_time > c.resend_before AND send_time >= head.send_time
           AND send_time < statement_timestamp() - c.resend_after - grace
         ORDER BY send_time LIMIT 1)) found (kind);
    RETURN QUERY
    (SELECT 'verdict', NULL, NULL, NULL::timestamptz, NULL::bigint FROM amends.outbox
     WHERE state IN ('applied', 'rejected') ORDER BY coalesce(listener, type), state, due_time LIMIT 1)
    UNION ALL
    (SELECT 'deadline', NULL, NULL, NULL, NULL FROM amends.outbox
     WHERE deadline <= statement_timestamp() AND NOT revoked AND state IN ('pending', 'dead') ORDER BY deadline LIMIT 1);
    RETURN QUERY SELECT 'scan', NULL, NULL, NULL::timestamptz, amends.pages_read('amends.outbox') - before;
END
$$;
CREATE FUNCTION amends.search_text(pattern text, id uuid, type text, key text, correlation_id text, error text, reason text, payload json) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN replace(replace(replace(replace(lower((concat_ws(chr(1), CASE WHEN (pattern ~ '^%[0-9a-f-]{8,}%$'::text) THEN id ELSE NULL::uuid END, type, key, correlation_id, error, reason, payload) COLLATE "C")), ' '::text, ''::text), chr(9), ''::text), chr(10), ''::text), chr(13), ''::text);
CREATE FUNCTION amends.send(consumer text, type text, payload json, key text DEFAULT NULL::text, not_before timestamp with time zone DEFAULT NULL::timestamp with time zone, deadline timestamp with time zone DEFAULT NULL::timestamp with time zone, correlation_id text DEFAULT NULL::text, headers json DEFAULT NULL::json, idempotency_key text DEFAULT NULL::text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION amends.settle_applied(from_consumer text, ids uuid[], attempts jsonb, results jsonb) RETURNS json
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '100ms'
    AS $$
DECLARE
    who       text COLLATE "C" := from_consumer;
    ages      integer[];
    traced    json;
    keyed     uuid[];
    types     text[];
    sent      timestamptz[];
    unparked  text[];
    undecided uuid[];
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    WITH gone AS (
        DELETE FROM amends.outbox o
        WHERE consumer = who AND message_id = ANY (ids) AND state NOT IN ('applied', 'rejected') AND NOT applied_handler
          AND type <> ALL (ARRAY(SELECT type FROM amends.applied_handlers ORDER BY type))
        RETURNING *),
    moved AS (
        INSERT INTO amends.history (id, message_id, create_time, attempt, failures, revoked, consumer, type, key,
                                    correlation_id, headers, publish_time, error, payload, verdict, result)
        SELECT id, message_id, create_time, attempt, failures, revoked, consumer, type, key,
               correlation_id, headers, publish_time, error, payload, 'applied', (results ->> message_id::text)::json
        FROM gone),
    flow AS (
        SELECT type, max(send_time) FILTER (WHERE attempt = coalesce((attempts ->> message_id::text)::integer, 1)) AS sent
        FROM gone GROUP BY type)
    SELECT array_agg(CASE WHEN isfinite(create_time)
                          THEN least(greatest(date_part('epoch', statement_timestamp() - create_time) * 1000, 0), 2e9)::integer ELSE 0 END),
           json_agg(json_build_object('id', message_id, 'type', type, 'correlation_id', correlation_id, 'traceparent', traceparent))
               FILTER (WHERE traceparent IS NOT NULL),
           array_agg(message_id) FILTER (WHERE key IS NOT NULL),
           (SELECT array_agg(type) FROM flow), (SELECT array_agg(flow.sent) FROM flow)
    INTO ages, traced, keyed, types, sent
    FROM gone;
    -- A statement of its own sees every parking that the deletion had to wait for.
    -- As an expression, the consumer cannot draw the plan to the primary key.
    IF keyed IS NOT NULL THEN
        WITH follower AS (
            UPDATE amends.outbox SET parked_behind = NULL, due_time = clock_timestamp()
            WHERE parked_behind = ANY (keyed) AND consumer || '' = who RETURNING type)
        SELECT array_agg(type) INTO unparked FROM follower;
    END IF;
    IF coalesce(cardinality(ages), 0) < cardinality(ids) THEN
        SELECT array_agg(message_id) INTO undecided FROM amends.outbox
        WHERE consumer = who AND message_id = ANY (ids) AND state NOT IN ('applied', 'rejected');
    END IF;
    FOR i IN 1 .. coalesce(cardinality(types), 0) LOOP
        PERFORM amends.note_reply(who, types[i], sent[i]);
    END LOOP;
    RETURN json_build_object('ages', ages, 'traced', traced, 'types', types, 'unparked', unparked, 'undecided', undecided);
END
$$;
CREATE FUNCTION amends.system_identifier() RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE') THEN
        RETURN (SELECT system_identifier FROM pg_catalog.pg_control_system());
    END IF;
    RETURN NULL;
END
$$;
CREATE FUNCTION amends.use_key(for_consumer text, the_key text, new_id uuid, new_digest bytea, OUT first_id uuid, OUT same boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
    reason text,
    batch uuid,
    follows boolean DEFAULT false NOT NULL
);
ALTER TABLE amends.actions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME amends.actions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE amends.applied_handlers (
    type text NOT NULL COLLATE pg_catalog."C",
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL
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
    probe_time timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    answered_through timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    window_frames integer,
    window_time timestamp with time zone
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
    payload json NOT NULL,
    headers jsonb,
    publish_time timestamp with time zone,
    consumer_failures integer,
    consumer_error text
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE amends.idempotency_keys (
    consumer text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    message_id uuid NOT NULL,
    digest bytea NOT NULL,
    create_time timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE amends.identity (
    source uuid DEFAULT gen_random_uuid() NOT NULL,
    single boolean DEFAULT true NOT NULL,
    history_horizon timestamp with time zone,
    system_identifier bigint,
    database_oid oid,
    copy_time timestamp with time zone,
    duplicate_time timestamp with time zone,
    refused_time timestamp with time zone,
    refused_consumer text,
    refused_source uuid,
    refused_recipient uuid,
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
    result json,
    timeout_time timestamp with time zone,
    retry_time timestamp with time zone,
    no_effect boolean,
    verdict_time timestamp with time zone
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
    result json,
    timeout_time timestamp with time zone,
    retry_time timestamp with time zone,
    no_effect boolean,
    verdict_time timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE amends.job_leases (
    name text NOT NULL COLLATE pg_catalog."C",
    holder uuid NOT NULL,
    renew_time timestamp with time zone NOT NULL
);
CREATE TABLE amends.jobs (
    name text NOT NULL COLLATE pg_catalog."C",
    run_time timestamp with time zone NOT NULL,
    error text
);
CREATE TABLE amends.missing_handlers (
    type text NOT NULL COLLATE pg_catalog."C",
    seen_time timestamp with time zone NOT NULL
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
    error_code text COLLATE pg_catalog."C",
    headers jsonb,
    headers_attempt integer,
    publish_time timestamp with time zone,
    not_before timestamp with time zone,
    consumer_failures integer,
    consumer_error text,
    CONSTRAINT headers_need_a_newer_relay CHECK (((headers IS NULL) OR (attempt <= COALESCE(headers_attempt, 0)))),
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
    error_code text COLLATE pg_catalog."C",
    headers jsonb,
    headers_attempt integer,
    publish_time timestamp with time zone,
    not_before timestamp with time zone,
    consumer_failures integer,
    consumer_error text,
    CONSTRAINT headers_need_a_newer_relay CHECK (((headers IS NULL) OR (attempt <= COALESCE(headers_attempt, 0)))),
    CONSTRAINT outbox_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'dead'::text, 'applied'::text, 'rejected'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0');
CREATE TABLE amends.rate_limits (
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    turn_time timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone NOT NULL,
    frames uuid[] DEFAULT '{}'::uuid[] NOT NULL,
    replicas uuid[] DEFAULT '{}'::uuid[] NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE amends.routes (
    type text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C",
    upgrade_time timestamp with time zone
);
CREATE TABLE amends.unrouted (
    message_id uuid NOT NULL,
    create_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    correlation_id text,
    not_before timestamp with time zone,
    deadline timestamp with time zone,
    headers jsonb,
    payload json
);
CREATE VIEW amends.retained_events AS
 SELECT m.message_id,
    m.type,
    COALESCE(m.publish_time, m.create_time) AS publish_time,
    m.payload,
    m.key,
    m.correlation_id,
    m.headers,
    m.not_before,
    m.deadline
   FROM ( SELECT outbox.message_id,
            outbox.consumer,
            outbox.type,
            outbox.publish_time,
            outbox.create_time,
            outbox.payload,
            outbox.key,
            outbox.correlation_id,
            outbox.headers,
                CASE
                    WHEN (outbox.attempt = 0) THEN outbox.due_time
                    ELSE NULL::timestamp with time zone
                END AS not_before,
            outbox.deadline
           FROM amends.outbox
          WHERE ((NOT outbox.revoked) OR (outbox.state = 'applied'::text))
        UNION ALL
         SELECT history.message_id,
            history.consumer,
            history.type,
            history.publish_time,
            history.create_time,
            history.payload,
            history.key,
            history.correlation_id,
            history.headers,
            NULL::timestamp with time zone,
            NULL::timestamp with time zone
           FROM amends.history
          WHERE ((NOT history.revoked) OR (history.verdict = 'applied'::text))
        UNION ALL
         SELECT unrouted.message_id,
            NULL::text,
            unrouted.type,
            unrouted.create_time,
            unrouted.create_time,
            unrouted.payload,
            unrouted.key,
            unrouted.correlation_id,
            unrouted.headers,
            unrouted.not_before,
            unrouted.deadline
           FROM amends.unrouted
          WHERE (unrouted.payload IS NOT NULL)) m
  WHERE ((m.publish_time IS NOT NULL) OR (m.create_time < ( SELECT r.upgrade_time
           FROM amends.routes r
          WHERE ((r.type = m.type) AND (r.consumer = m.consumer)))));
CREATE TABLE amends.retentions (
    name text NOT NULL COLLATE pg_catalog."C",
    retention interval NOT NULL,
    update_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    CONSTRAINT retentions_retention_check CHECK ((retention >= '00:00:00'::interval))
);
CREATE TABLE amends.run_marks (
    work text NOT NULL COLLATE pg_catalog."C",
    update_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    process uuid,
    alone boolean NOT NULL,
    deaths integer NOT NULL,
    reported_try bigint NOT NULL
);
CREATE TABLE amends.saga_definitions (
    name text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    graph jsonb NOT NULL,
    served_time timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    shape jsonb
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
CREATE TABLE amends.saga_patches (
    saga bigint NOT NULL,
    "position" integer NOT NULL,
    patch json NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', autovacuum_vacuum_cost_delay='0');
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
    progress json,
    headers jsonb,
    patch_turn integer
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
CREATE TABLE amends.schedules (
    name text NOT NULL COLLATE pg_catalog."C",
    cron text NOT NULL,
    catch_up boolean DEFAULT false NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    payload json NOT NULL,
    headers jsonb,
    paused boolean DEFAULT false NOT NULL,
    next_time timestamp with time zone NOT NULL,
    last_time timestamp with time zone,
    error text,
    CONSTRAINT schedules_next_time_check CHECK (isfinite(next_time))
);
CREATE VIEW amends.sender_keys WITH (security_barrier='true') AS
 SELECT idempotency_keys.consumer,
    idempotency_keys.key,
    idempotency_keys.message_id,
    idempotency_keys.digest
   FROM amends.idempotency_keys
  WHERE has_table_privilege(('amends.outbox'::regclass)::oid, 'INSERT'::text)
  WITH CASCADED CHECK OPTION;
CREATE TABLE amends.sources (
    consumer text NOT NULL COLLATE pg_catalog."C",
    source uuid NOT NULL,
    oldest timestamp with time zone NOT NULL,
    horizon timestamp with time zone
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
INSERT INTO amends.compatibility VALUES ('engine', 5, 4);
INSERT INTO amends.compatibility VALUES ('engine', 6, 4);
INSERT INTO amends.compatibility VALUES ('engine', 7, 4);
INSERT INTO amends.compatibility VALUES ('engine', 8, 4);
INSERT INTO amends.compatibility VALUES ('engine', 9, 4);
INSERT INTO amends.compatibility VALUES ('engine', 10, 4);
INSERT INTO amends.compatibility VALUES ('engine', 11, 4);
INSERT INTO amends.compatibility VALUES ('engine', 12, 4);
INSERT INTO amends.compatibility VALUES ('engine', 13, 4);
INSERT INTO amends.compatibility VALUES ('engine', 14, 4);
INSERT INTO amends.compatibility VALUES ('engine', 15, 4);
INSERT INTO amends.compatibility VALUES ('engine', 16, 4);
INSERT INTO amends.compatibility VALUES ('engine', 17, 4);
INSERT INTO amends.consumers VALUES ('hotel', 'amends.hotel.send', 'amends.hotel.success', 'pubsub', 'cloudevents', NULL, '00:00:00.5', '00:00:01', 10, false, '-infinity', NULL, 'e999147f-ab88-459e-90a7-94e1429cd3ce', NULL, NULL, '{}');
INSERT INTO amends.engine_migrations VALUES (1, 0, true, '2020-06-03 10:37:20.852759');
INSERT INTO amends.engine_migrations VALUES (2, 1, true, '2020-06-03 10:37:20.876246');
INSERT INTO amends.engine_migrations VALUES (3, 2, true, '2020-06-03 10:37:20.942955');
INSERT INTO amends.engine_migrations VALUES (4, 3, true, '2020-06-03 10:37:20.947754');
INSERT INTO amends.engine_migrations VALUES (5, 4, true, '2020-06-03 10:37:20.953522');
INSERT INTO amends.engine_migrations VALUES (6, 5, true, '2020-06-03 10:37:20.968726');
INSERT INTO amends.engine_migrations VALUES (7, 6, true, '2020-06-03 10:37:20.972453');
INSERT INTO amends.engine_migrations VALUES (8, 7, true, '2020-06-03 10:37:20.976873');
INSERT INTO amends.engine_migrations VALUES (9, 8, true, '2020-06-03 10:37:20.97803');
INSERT INTO amends.engine_migrations VALUES (10, 9, true, '2020-06-03 10:37:20.981195');
INSERT INTO amends.engine_migrations VALUES (11, 10, true, '2020-06-03 10:37:20.9857');
INSERT INTO amends.engine_migrations VALUES (12, 11, true, '2020-06-03 10:37:20.989442');
INSERT INTO amends.engine_migrations VALUES (13, 12, true, '2020-06-03 10:37:21.023688');
INSERT INTO amends.engine_migrations VALUES (14, 13, true, '2020-06-03 10:37:21.028331');
INSERT INTO amends.engine_migrations VALUES (15, 14, true, '2020-06-03 10:37:21.057703');
INSERT INTO amends.engine_migrations VALUES (16, 15, true, '2020-06-03 10:37:21.074422');
INSERT INTO amends.engine_migrations VALUES (17, 16, true, '2020-06-03 10:37:21.078307');
INSERT INTO amends.engine_migrations VALUES (18, 17, true, '2020-06-03 10:37:21.089081');
INSERT INTO amends.flows VALUES ('hotel', 'BookRoom', '2020-06-03 10:37:21.453413+00', '-infinity', '2020-06-03 10:37:21.357301+00', NULL, NULL);
INSERT INTO amends.flows VALUES ('hotel', 'CancelRoom', '2020-06-03 10:37:21.683027+00', '-infinity', '2020-06-03 10:37:21.633369+00', NULL, NULL);
INSERT INTO amends.history VALUES (1, '01a2cbac-fbf7-74ff-ab80-fcea2f7d42b4', '2020-06-03 10:37:21.272436+00', '2020-06-03 10:37:21.510298+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, 'e8c75355-dbae-4e82-82b9-4516aebdc548', NULL, NULL, '2', '{"Name":"done","Room":0}', NULL, NULL, NULL, NULL);
INSERT INTO amends.history VALUES (3, '01a2cbac-fc29-74e0-af2e-d3763bc1b34f', '2020-06-03 10:37:21.324739+00', '2020-06-03 10:37:21.532077+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, '6400c7ed-49d0-4f72-80c5-0589a7c60c9c', NULL, NULL, '1', '{"Name":"awaiting","Room":0}', NULL, NULL, NULL, NULL);
INSERT INTO amends.history VALUES (2, '01a2cbac-fc1c-75ae-9ab2-2603211a39bd', '2020-06-03 10:37:21.309014+00', '2020-06-03 10:37:21.555659+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, 'f652c130-5591-40d4-962a-78e616e065b7', NULL, NULL, '3', '{"Name":"in-doubt","Room":0}', NULL, NULL, NULL, NULL);
INSERT INTO amends.history VALUES (4, '01a2cbac-fc3c-7a2b-9eb3-51a7cc993214', '2020-06-03 10:37:21.342354+00', '2020-06-03 10:37:21.559373+00', 1, 0, false, 'applied', 'hotel', 'BookRoom', NULL, '43a41769-791a-4a8d-ba77-50583ae384b9', NULL, NULL, '4', '{"Name":"stuck","Room":0}', NULL, NULL, NULL, NULL);
INSERT INTO amends.history VALUES (5, '01a2cbac-fd5a-7976-9b6c-147187402987', '2020-06-03 10:37:21.628158+00', '2020-06-03 10:37:21.69331+00', 1, 0, false, 'applied', 'hotel', 'CancelRoom', NULL, '43a41769-791a-4a8d-ba77-50583ae384b9', NULL, NULL, NULL, '{"Name":"stuck","Room":4}', NULL, NULL, NULL, NULL);
INSERT INTO amends.identity VALUES ('e999147f-ab88-459e-90a7-94e1429cd3ce', true, NULL, 7725415399407090324, 16387, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO amends.inbox_default VALUES ('01a2cbac-fc29-74e0-af2e-d3763bc1b34f', 'e999147f-ab88-459e-90a7-94e1429cd3ce', '2020-06-03 10:37:21.324739+00', '2020-06-03 10:37:21.37633+00', NULL, 'hotel', 'BookRoom', 'applied', '6400c7ed-49d0-4f72-80c5-0589a7c60c9c', NULL, '1', NULL, NULL, NULL, '2020-06-03 10:37:21.403295+00');
INSERT INTO amends.inbox_default VALUES ('01a2cbac-fbf7-74ff-ab80-fcea2f7d42b4', 'e999147f-ab88-459e-90a7-94e1429cd3ce', '2020-06-03 10:37:21.272436+00', '2020-06-03 10:37:21.37776+00', NULL, 'hotel', 'BookRoom', 'applied', 'e8c75355-dbae-4e82-82b9-4516aebdc548', NULL, '2', NULL, NULL, NULL, '2020-06-03 10:37:21.407515+00');
INSERT INTO amends.inbox_default VALUES ('01a2cbac-fc1c-75ae-9ab2-2603211a39bd', 'e999147f-ab88-459e-90a7-94e1429cd3ce', '2020-06-03 10:37:21.309014+00', '2020-06-03 10:37:21.408648+00', NULL, 'hotel', 'BookRoom', 'applied', 'f652c130-5591-40d4-962a-78e616e065b7', NULL, '3', NULL, NULL, NULL, '2020-06-03 10:37:21.438661+00');
INSERT INTO amends.inbox_default VALUES ('01a2cbac-fc3c-7a2b-9eb3-51a7cc993214', 'e999147f-ab88-459e-90a7-94e1429cd3ce', '2020-06-03 10:37:21.342354+00', '2020-06-03 10:37:21.419475+00', NULL, 'hotel', 'BookRoom', 'applied', '43a41769-791a-4a8d-ba77-50583ae384b9', NULL, '4', NULL, NULL, NULL, '2020-06-03 10:37:21.444939+00');
INSERT INTO amends.inbox_default VALUES ('01a2cbac-fd5a-7976-9b6c-147187402987', 'e999147f-ab88-459e-90a7-94e1429cd3ce', '2020-06-03 10:37:21.628158+00', '2020-06-03 10:37:21.658033+00', NULL, 'hotel', 'CancelRoom', 'applied', '43a41769-791a-4a8d-ba77-50583ae384b9', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO amends.jobs VALUES ('resend', '2020-06-03 10:37:21.757289+00', NULL);
INSERT INTO amends.outbox_default VALUES (6, '01a2cbac-fdc9-794d-909e-3c8863b3ce7f', '2020-06-03 10:37:21.738532+00', '2020-06-03 10:37:21.751504+00', '2020-06-03 10:37:21.738532+00', '2020-06-03 10:37:21.751504+00', NULL, NULL, 27, 1, 0, 0, false, true, 'pending', 'hotel', 'BookRoom', NULL, '@saga', '7', '989ecd1e-3c0a-4089-a108-5fd05480a71c', NULL, NULL, NULL, NULL, '{"Name":"booking","Room":0}', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO amends.retentions VALUES ('history', '168:00:00', '2020-06-03 10:37:21.106235+00');
INSERT INTO amends.retentions VALUES ('inbox', '168:00:00', '2020-06-03 10:37:21.106235+00');
INSERT INTO amends.saga_definitions VALUES ('trip', 1, '{"name": "trip", "edges": [{"to": "room", "from": "seat"}, {"to": "compensated", "from": "seat", "label": "no effect"}, {"to": "compensated", "from": "undo seat"}, {"to": "pay", "from": "room"}, {"to": "undo seat", "from": "room", "label": "no effect"}, {"to": "undo seat", "from": "undo room"}, {"to": "undo room", "from": "room", "label": "applied too late"}, {"to": "approval", "from": "pay"}, {"to": "undo room", "from": "pay", "label": "no effect"}, {"to": "completed", "from": "approval"}, {"to": "undo room", "from": "approval", "label": "no effect"}], "nodes": [{"name": "seat", "action": "local", "status": "running"}, {"name": "undo seat", "action": "local", "status": "compensating"}, {"name": "room", "action": "BookRoom to hotel", "status": "running"}, {"name": "undo room", "action": "CancelRoom to hotel", "status": "compensating"}, {"name": "pay", "action": "call", "status": "running"}, {"name": "approval", "action": "await Approved", "status": "running"}, {"name": "completed", "status": "completed"}, {"name": "compensated", "status": "compensated"}], "version": 1}', '2020-06-03 10:37:21.238149+00', '{"steps": [{"do": {"kind": "local"}, "name": "seat", "undo": {"kind": "local"}}, {"do": {"kind": "remote", "type": "BookRoom", "consumer": "hotel"}, "name": "room", "undo": {"kind": "remote", "type": "CancelRoom", "consumer": "hotel"}}, {"do": {"kind": "call"}, "name": "pay"}, {"do": {"kind": "await", "type": "Approved"}, "name": "approval"}]}');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 1, '2020-06-03 10:37:21.288102+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 2, '2020-06-03 10:37:21.288102+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 3, '2020-06-03 10:37:21.288102+00', '01a2cbac-fbf7-74ff-ab80-fcea2f7d42b4', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 4, '2020-06-03 10:37:21.312773+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 5, '2020-06-03 10:37:21.312773+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 6, '2020-06-03 10:37:21.312773+00', '01a2cbac-fc1c-75ae-9ab2-2603211a39bd', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 7, '2020-06-03 10:37:21.334332+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 8, '2020-06-03 10:37:21.334332+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 9, '2020-06-03 10:37:21.334332+00', '01a2cbac-fc29-74e0-af2e-d3763bc1b34f', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 10, '2020-06-03 10:37:21.352967+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 11, '2020-06-03 10:37:21.352967+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 12, '2020-06-03 10:37:21.352967+00', '01a2cbac-fc3c-7a2b-9eb3-51a7cc993214', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 13, '2020-06-03 10:37:21.55522+00', '01a2cbac-fbf7-74ff-ab80-fcea2f7d42b4', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 14, '2020-06-03 10:37:21.566485+00', NULL, false, 'pay', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 15, '2020-06-03 10:37:21.580724+00', '01a2cbac-fc29-74e0-af2e-d3763bc1b34f', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 16, '2020-06-03 10:37:21.58249+00', NULL, false, 'approval', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (1, 17, '2020-06-03 10:37:21.58249+00', NULL, false, '', 'completed', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 18, '2020-06-03 10:37:21.604708+00', '01a2cbac-fc1c-75ae-9ab2-2603211a39bd', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (2, 19, '2020-06-03 10:37:21.604979+00', NULL, false, 'pay', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 20, '2020-06-03 10:37:21.606065+00', '01a2cbac-fc3c-7a2b-9eb3-51a7cc993214', false, 'room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 21, '2020-06-03 10:37:21.615644+00', NULL, false, 'pay', 'rejected', 'the card was declined');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 22, '2020-06-03 10:37:21.615644+00', NULL, false, '', 'turned round', 'pay was rejected: the card was declined');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 23, '2020-06-03 10:37:21.625017+00', NULL, false, 'pay', 'failed', 'the gateway''s reply was lost');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 24, '2020-06-03 10:37:21.634524+00', '01a2cbac-fd5a-7976-9b6c-147187402987', false, 'CancelRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 25, '2020-06-03 10:37:21.634524+00', NULL, true, 'undo seat', 'rejected', 'the airline is closed');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 26, '2020-06-03 10:37:21.634524+00', NULL, true, 'undo seat', 'stuck', 'was rejected: the airline is closed');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (4, 27, '2020-06-03 10:37:21.707719+00', '01a2cbac-fd5a-7976-9b6c-147187402987', true, 'undo room', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (7, 28, '2020-06-03 10:37:21.744946+00', NULL, false, '', 'started', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (7, 29, '2020-06-03 10:37:21.744946+00', NULL, false, 'seat', 'done', '');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (7, 30, '2020-06-03 10:37:21.744946+00', '01a2cbac-fdc9-794d-909e-3c8863b3ce7f', false, 'BookRoom', 'sent', 'to hotel');
INSERT INTO amends.saga_history OVERRIDING SYSTEM VALUE VALUES (3, 31, '2020-06-03 10:37:21.74987+00', NULL, false, 'pay', 'failed', 'the gateway''s reply was lost');
INSERT INTO amends.saga_mail OVERRIDING SYSTEM VALUE VALUES (6, 2, '2020-06-03 10:37:21.30303+00', NULL, false, 'event', 'Approved', NULL, NULL, NULL, '"approved-early"');
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (6, '2020-06-03 10:37:21.30303+00', '2020-06-03 10:37:21.30303+00', 'infinity', NULL, 0, 0, 1, false, false, 'trip', 'approved-early', 'unstarted', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (1, '2020-06-03 10:37:21.248967+00', '2020-06-03 10:37:21.58249+00', NULL, NULL, 1, 5, 0, false, false, 'trip', 'done', 'completed', 'completed', 'e8c75355-dbae-4e82-82b9-4516aebdc548', NULL, '{"Name":"done","Room":2}', '{"begun":true}', NULL, NULL);
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (2, '2020-06-03 10:37:21.25+00', '2020-06-03 10:37:21.604979+00', 'infinity', NULL, 1, 3, 0, false, false, 'trip', 'awaiting', 'running', 'approval', '6400c7ed-49d0-4f72-80c5-0589a7c60c9c', NULL, '{"Name":"awaiting","Room":1}', '{"begun":true,"passed":["seat","room","pay"],"tasks":[{"name":"approval"}]}', NULL, NULL);
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (4, '2020-06-03 10:37:21.251394+00', '2020-06-03 10:37:21.707719+00', 'infinity', NULL, 1, 5, 0, false, false, 'trip', 'stuck', 'stuck', 'undo seat', '43a41769-791a-4a8d-ba77-50583ae384b9', NULL, '{"Name":"stuck","Room":4}', '{"begun":true,"turned":true,"reason":"pay was rejected: the card was declined","tasks":[{"name":"undo seat","error":"was rejected: the airline is closed","stuck":true,"refused":true}]}', NULL, NULL);
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (7, '2020-06-03 10:37:21.727118+00', '2020-06-03 10:37:21.744946+00', 'infinity', NULL, 1, 1, 0, false, false, 'trip', 'booking', 'running', 'room', '989ecd1e-3c0a-4089-a108-5fd05480a71c', NULL, '{"Name":"booking","Room":0}', '{"begun":true,"passed":["seat"],"tasks":[{"name":"room","message":"01a2cbac-fdc9-794d-909e-3c8863b3ce7f"}],"commands":[{"id":"01a2cbac-fdc9-794d-909e-3c8863b3ce7f","type":"BookRoom"}]}', NULL, NULL);
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (3, '2020-06-03 10:37:21.250796+00', '2020-06-03 10:37:21.74987+00', '2020-06-03 10:37:21.839524+00', NULL, 1, 5, 0, false, false, 'trip', 'in-doubt', 'running', 'pay', 'f652c130-5591-40d4-962a-78e616e065b7', NULL, '{"Name":"in-doubt","Room":3}', '{"begun":true,"passed":["seat","room"],"tasks":[{"name":"pay","failures":2,"error":"the gateway''s reply was lost","retry_time":"2020-06-03T10:37:21.839524395Z","doubt":true}]}', NULL, NULL);
INSERT INTO amends.sagas OVERRIDING SYSTEM VALUE VALUES (8, '2020-06-03 10:37:21.761975+00', '2020-06-03 10:37:21.761975+00', '2020-06-03 10:37:21.761975+00', NULL, 1, 0, 0, false, false, 'trip', 'just-started', 'running', NULL, 'd161412b-e649-4908-9390-dc0db431c624', NULL, '{"Name":"just-started","Room":0}', NULL, NULL, NULL);
INSERT INTO amends.sources VALUES ('hotel', 'e999147f-ab88-459e-90a7-94e1429cd3ce', '2020-06-03 10:37:21.272436+00', NULL);
INSERT INTO public.charges VALUES ('be821c68-ac66-5e2a-9cc2-2c3cb74c19ad', 'done', 2);
INSERT INTO public.charges VALUES ('f1f47ccb-f5eb-5bf4-a4c9-144c6094fd2c', 'awaiting', 1);
INSERT INTO public.charges VALUES ('901c8231-828e-5da3-b2e0-1103da239efe', 'in-doubt', 3);
INSERT INTO public.rooms VALUES (1, 'awaiting');
INSERT INTO public.rooms VALUES (2, 'done');
INSERT INTO public.rooms VALUES (3, 'in-doubt');
INSERT INTO public.seats VALUES ('done');
INSERT INTO public.seats VALUES ('awaiting');
INSERT INTO public.seats VALUES ('in-doubt');
INSERT INTO public.seats VALUES ('stuck');
INSERT INTO public.seats VALUES ('booking');
SELECT pg_catalog.setval('amends.actions_id_seq', 1, false);
SELECT pg_catalog.setval('amends.engine_migrations_id_seq', 18, true);
SELECT pg_catalog.setval('amends.outbox_id', 6, true);
SELECT pg_catalog.setval('amends.saga_history_id_seq', 31, true);
SELECT pg_catalog.setval('amends.saga_mail_id_seq', 7, true);
SELECT pg_catalog.setval('amends.sagas_id_seq', 8, true);
SELECT pg_catalog.setval('public.rooms_room_seq', 4, true);
ALTER TABLE ONLY amends.actions
    ADD CONSTRAINT actions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY amends.applied_handlers
    ADD CONSTRAINT applied_handlers_pkey PRIMARY KEY (type);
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
ALTER TABLE ONLY amends.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (consumer, key);
ALTER TABLE ONLY amends.identity
    ADD CONSTRAINT identity_pkey PRIMARY KEY (single);
ALTER TABLE ONLY amends.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (message_id, source, consumer);
ALTER TABLE ONLY amends.inbox_default
    ADD CONSTRAINT inbox_default_pkey PRIMARY KEY (message_id, source, consumer);
ALTER TABLE ONLY amends.job_leases
    ADD CONSTRAINT job_leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY amends.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY amends.missing_handlers
    ADD CONSTRAINT missing_handlers_pkey PRIMARY KEY (type);
ALTER TABLE ONLY amends.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (message_id, consumer);
ALTER TABLE ONLY amends.outbox_default
    ADD CONSTRAINT outbox_default_pkey PRIMARY KEY (message_id, consumer);
ALTER TABLE amends.sagas
    ADD CONSTRAINT patched_saga_needs_a_newer_release CHECK ((patch_turn = turn)) NOT VALID;
ALTER TABLE ONLY amends.rate_limits
    ADD CONSTRAINT rate_limits_pkey PRIMARY KEY (consumer, type);
ALTER TABLE ONLY amends.retentions
    ADD CONSTRAINT retentions_pkey PRIMARY KEY (name);
ALTER TABLE ONLY amends.routes
    ADD CONSTRAINT routes_pkey PRIMARY KEY (type, consumer);
ALTER TABLE ONLY amends.run_marks
    ADD CONSTRAINT run_marks_pkey PRIMARY KEY (work);
ALTER TABLE ONLY amends.saga_definitions
    ADD CONSTRAINT saga_definitions_pkey PRIMARY KEY (name, version);
ALTER TABLE ONLY amends.saga_history
    ADD CONSTRAINT saga_history_pkey PRIMARY KEY (saga, id);
ALTER TABLE ONLY amends.saga_mail
    ADD CONSTRAINT saga_mail_pkey PRIMARY KEY (saga, kind, name, id);
ALTER TABLE ONLY amends.saga_patches
    ADD CONSTRAINT saga_patches_pkey PRIMARY KEY (saga, "position");
ALTER TABLE ONLY amends.sagas
    ADD CONSTRAINT sagas_id_key UNIQUE (id);
ALTER TABLE ONLY amends.sagas
    ADD CONSTRAINT sagas_pkey PRIMARY KEY (name, key);
ALTER TABLE ONLY amends.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);
ALTER TABLE ONLY amends.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (consumer, source);
ALTER TABLE ONLY public.charges
    ADD CONSTRAINT charges_pkey PRIMARY KEY (key);
CREATE INDEX actions_batch ON amends.actions USING btree (batch, id) WHERE (batch IS NOT NULL);
CREATE INDEX actions_created ON amends.actions USING btree (create_time);
CREATE INDEX actions_listed ON amends.actions USING btree (id) WHERE (NOT follows);
CREATE INDEX actions_subject ON amends.actions USING btree (kind, subject, id);
CREATE UNIQUE INDEX history_message ON amends.history USING btree (message_id, consumer, settle_time);
ALTER TABLE ONLY amends.history REPLICA IDENTITY USING INDEX history_message;
CREATE INDEX history_settled ON amends.history USING btree (settle_time);
CREATE INDEX idempotency_keys_created ON amends.idempotency_keys USING btree (create_time);
CREATE INDEX inbox_purgeable ON ONLY amends.inbox USING btree (consumer, source, message_time) WHERE (verdict IS NOT NULL);
CREATE INDEX inbox_default_consumer_source_message_time_idx ON amends.inbox_default USING btree (consumer, source, message_time) WHERE (verdict IS NOT NULL);
CREATE INDEX outbox_deadline ON ONLY amends.outbox USING btree (deadline) WHERE ((deadline IS NOT NULL) AND (NOT revoked) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_unsettled ON ONLY amends.outbox USING btree (COALESCE(listener, type), state, due_time) WHERE (state = ANY (ARRAY['applied'::text, 'rejected'::text]));
CREATE INDEX outbox_default_coalesce_state_due_time_idx ON amends.outbox_default USING btree (COALESCE(listener, type), state, due_time) WHERE (state = ANY (ARRAY['applied'::text, 'rejected'::text]));
CREATE INDEX outbox_waiting ON ONLY amends.outbox USING btree (consumer, create_time) WHERE (((due_time <> create_time) OR (state <> 'pending'::text) OR (parked_behind IS NOT NULL)) AND isfinite(create_time));
CREATE INDEX outbox_default_consumer_create_time_idx ON amends.outbox_default USING btree (consumer, create_time) WHERE (((due_time <> create_time) OR (state <> 'pending'::text) OR (parked_behind IS NOT NULL)) AND isfinite(create_time));
CREATE INDEX outbox_key ON ONLY amends.outbox USING btree (consumer, key, id) WHERE ((key IS NOT NULL) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_default_consumer_key_id_idx ON amends.outbox_default USING btree (consumer, key, id) WHERE ((key IS NOT NULL) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_sent ON ONLY amends.outbox USING btree (consumer, send_time) WHERE ((state = 'pending'::text) AND isfinite(send_time));
CREATE INDEX outbox_default_consumer_send_time_idx ON amends.outbox_default USING btree (consumer, send_time) WHERE ((state = 'pending'::text) AND isfinite(send_time));
CREATE INDEX outbox_ready ON ONLY amends.outbox USING btree (consumer, type, due_time) WHERE ((state = 'pending'::text) AND (send_time IS NULL) AND (parked_behind IS NULL));
CREATE INDEX outbox_default_consumer_type_due_time_idx ON amends.outbox_default USING btree (consumer, type, due_time) WHERE ((state = 'pending'::text) AND (send_time IS NULL) AND (parked_behind IS NULL));
CREATE INDEX outbox_revokes ON ONLY amends.outbox USING btree (consumer, type, id) WHERE (revoked AND (state = 'pending'::text) AND (send_time IS NULL));
CREATE INDEX outbox_default_consumer_type_id_idx ON amends.outbox_default USING btree (consumer, type, id) WHERE (revoked AND (state = 'pending'::text) AND (send_time IS NULL));
CREATE INDEX outbox_unanswered ON ONLY amends.outbox USING btree (consumer, type, send_time) WHERE ((state = 'pending'::text) AND (send_time IS NOT NULL));
CREATE INDEX outbox_default_consumer_type_send_time_idx ON amends.outbox_default USING btree (consumer, type, send_time) WHERE ((state = 'pending'::text) AND (send_time IS NOT NULL));
CREATE INDEX outbox_default_deadline_idx ON amends.outbox_default USING btree (deadline) WHERE ((deadline IS NOT NULL) AND (NOT revoked) AND (state = ANY (ARRAY['pending'::text, 'dead'::text])));
CREATE INDEX outbox_due ON ONLY amends.outbox USING btree (due_time) WHERE ((state = 'pending'::text) AND (send_time IS NULL) AND (parked_behind IS NULL) AND isfinite(due_time));
CREATE INDEX outbox_default_due_time_idx ON amends.outbox_default USING btree (due_time) WHERE ((state = 'pending'::text) AND (send_time IS NULL) AND (parked_behind IS NULL) AND isfinite(due_time));
CREATE INDEX outbox_parked ON ONLY amends.outbox USING btree (parked_behind, consumer) WHERE (parked_behind IS NOT NULL);
CREATE INDEX outbox_default_parked_behind_consumer_idx ON amends.outbox_default USING btree (parked_behind, consumer) WHERE (parked_behind IS NOT NULL);
CREATE INDEX outbox_saga_dead ON ONLY amends.outbox USING btree (update_time) WHERE ((state = 'dead'::text) AND (NOT revoked) AND (listener = '@saga'::text));
CREATE INDEX outbox_default_update_time_idx ON amends.outbox_default USING btree (update_time) WHERE ((state = 'dead'::text) AND (NOT revoked) AND (listener = '@saga'::text));
CREATE INDEX outbox_saga_dead_revokes ON ONLY amends.outbox USING btree (update_time) WHERE ((state = 'dead'::text) AND revoked AND (listener = '@saga'::text));
CREATE INDEX outbox_default_update_time_idx1 ON amends.outbox_default USING btree (update_time) WHERE ((state = 'dead'::text) AND revoked AND (listener = '@saga'::text));
CREATE INDEX sagas_due ON amends.sagas USING btree (name, version, starved, due_time) WHERE (due_time IS NOT NULL);
CREATE INDEX sagas_purgeable ON amends.sagas USING btree (update_time) WHERE ((due_time IS NULL) AND (NOT purged));
CREATE INDEX sagas_stuck ON amends.sagas USING btree (update_time) WHERE (status = 'stuck'::text);
CREATE INDEX sagas_unstarted ON amends.sagas USING btree (create_time) WHERE (version = 0);
CREATE INDEX schedules_due ON amends.schedules USING btree (next_time) WHERE (NOT paused);
CREATE INDEX unrouted_created ON amends.unrouted USING btree (create_time);
CREATE UNIQUE INDEX unrouted_message ON amends.unrouted USING btree (message_id);
ALTER TABLE ONLY amends.unrouted REPLICA IDENTITY USING INDEX unrouted_message;
ALTER INDEX amends.inbox_purgeable ATTACH PARTITION amends.inbox_default_consumer_source_message_time_idx;
ALTER INDEX amends.inbox_pkey ATTACH PARTITION amends.inbox_default_pkey;
ALTER INDEX amends.outbox_unsettled ATTACH PARTITION amends.outbox_default_coalesce_state_due_time_idx;
ALTER INDEX amends.outbox_waiting ATTACH PARTITION amends.outbox_default_consumer_create_time_idx;
ALTER INDEX amends.outbox_key ATTACH PARTITION amends.outbox_default_consumer_key_id_idx;
ALTER INDEX amends.outbox_sent ATTACH PARTITION amends.outbox_default_consumer_send_time_idx;
ALTER INDEX amends.outbox_ready ATTACH PARTITION amends.outbox_default_consumer_type_due_time_idx;
ALTER INDEX amends.outbox_revokes ATTACH PARTITION amends.outbox_default_consumer_type_id_idx;
ALTER INDEX amends.outbox_unanswered ATTACH PARTITION amends.outbox_default_consumer_type_send_time_idx;
ALTER INDEX amends.outbox_deadline ATTACH PARTITION amends.outbox_default_deadline_idx;
ALTER INDEX amends.outbox_due ATTACH PARTITION amends.outbox_default_due_time_idx;
ALTER INDEX amends.outbox_parked ATTACH PARTITION amends.outbox_default_parked_behind_consumer_idx;
ALTER INDEX amends.outbox_pkey ATTACH PARTITION amends.outbox_default_pkey;
ALTER INDEX amends.outbox_saga_dead ATTACH PARTITION amends.outbox_default_update_time_idx;
ALTER INDEX amends.outbox_saga_dead_revokes ATTACH PARTITION amends.outbox_default_update_time_idx1;
CREATE TRIGGER keep_not_before BEFORE INSERT ON amends.outbox FOR EACH ROW WHEN ((new.due_time > new.update_time)) EXECUTE FUNCTION amends.keep_not_before();
CREATE TRIGGER refuse_when_fenced BEFORE INSERT OR UPDATE OF revoked ON amends.outbox FOR EACH STATEMENT WHEN ((current_setting('default_transaction_read_only'::text) = 'on'::text)) EXECUTE FUNCTION amends.refuse_when_fenced();
CREATE TRIGGER refuse_when_fenced BEFORE INSERT ON amends.saga_mail FOR EACH STATEMENT WHEN ((current_setting('default_transaction_read_only'::text) = 'on'::text)) EXECUTE FUNCTION amends.refuse_when_fenced();
CREATE TRIGGER refuse_when_fenced BEFORE INSERT ON amends.sagas FOR EACH STATEMENT WHEN ((current_setting('default_transaction_read_only'::text) = 'on'::text)) EXECUTE FUNCTION amends.refuse_when_fenced();
ALTER TABLE ONLY amends.routes
    ADD CONSTRAINT routes_consumer_fkey FOREIGN KEY (consumer) REFERENCES amends.consumers(name) ON DELETE CASCADE;
