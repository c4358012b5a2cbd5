-- +goose Up

-- The way of a message, as functions: each is one round trip, and keeps its plans
-- on any pool. A queue's size changes faster than its statistics, so each function
-- turns off every kind of scan but the one that it means.

ALTER TABLE amends.flows
    -- The consumer has dealt with a frame that was sent at this time. So an earlier
    -- frame that is overdue was lost, and a later one may be waiting in its queue.
    ADD COLUMN answered_through timestamptz NOT NULL DEFAULT '-infinity',
    -- How many frames the consumer asked to have in flight, and when it asked.
    ADD COLUMN window_frames integer,
    ADD COLUMN window_time   timestamptz;
UPDATE amends.flows SET answered_through = reply_time;

-- isfinite keeps the planner from using these indexes for any query but their own.

-- Rows by when they became due. A poll reads only the newest part.
CREATE INDEX outbox_due ON amends.outbox (due_time)
    WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL AND isfinite(due_time);
-- Frames by when they were sent. The resend job reads only the part that has just become overdue.
CREATE INDEX outbox_sent ON amends.outbox (consumer, send_time)
    WHERE state = 'pending' AND isfinite(send_time);
-- Revokes, which go before any backlog.
CREATE INDEX outbox_revokes ON amends.outbox (consumer, type, id)
    WHERE revoked AND state = 'pending' AND send_time IS NULL;
-- Rows whose age the indexes of due and unanswered rows do not give. A plain message is never in it.
CREATE INDEX outbox_waiting ON amends.outbox (consumer, create_time)
    WHERE (due_time <> create_time OR state <> 'pending' OR parked_behind IS NOT NULL) AND isfinite(create_time);

-- amends.poll finds the work that has become due since a time. It never reads the
-- start of an index, where dead entries pile up while a snapshot is held.
--
-- The first row describes the poll: its time, the oldest transaction that may still
-- be writing, the next transaction id, and a number that changes with any consumer.
-- +goose StatementBegin
CREATE FUNCTION amends.poll(since timestamptz, handlers text[])
RETURNS TABLE (kind text, consumer text, type text, "time" timestamptz, oldest_xid bigint, next_xid bigint, consumers bigint)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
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
-- +goose StatementEnd

-- amends.pages_read counts the pages of a table that this session has read lately. The
-- difference across a statement shows how many dead rows it had to step over.
-- +goose StatementBegin
CREATE FUNCTION amends.pages_read(of_table regclass) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN pg_stat_get_xact_blocks_fetched(of_table)
        + (SELECT coalesce(sum(pg_stat_get_xact_blocks_fetched(relid)), 0) FROM pg_partition_tree(of_table) WHERE level > 0);
END
$$;
-- +goose StatementEnd

-- amends.scan finds the flows that have work, from the very start of the indexes.
-- It costs one index lookup for each flow that has rows, whatever the backlog.
-- Its last row gives the pages that it read.
-- +goose StatementBegin
CREATE FUNCTION amends.scan(grace interval)
RETURNS TABLE (kind text, consumer text, type text, "time" timestamptz, pages bigint)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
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
-- +goose StatementEnd

-- amends.oldest_message gives the time of a consumer's oldest visible message, or
-- NULL, and the pages that it read. It reads no delayed row but the oldest.
-- +goose StatementBegin
CREATE FUNCTION amends.oldest_message(of_consumer text, OUT oldest timestamptz, OUT pages bigint)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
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
-- +goose StatementEnd

-- What a claim returns: a row for each frame, and then one that has only a summary.
CREATE TYPE amends.claimed AS (
    message_id     uuid,
    id             bigint,
    attempt        integer,
    -- Times are microseconds since 1970, which are quicker to write and to read.
    create_time    bigint,
    deadline       bigint,
    key            text,
    correlation_id text,
    traceparent    text,
    revoked        boolean,
    size           integer,
    payload        json,
    headers        jsonb,
    summary        json
);

-- amends.mark_sent records a new attempt on locked rows, and returns their frames.
-- A row past its deadline goes as a revoke, even if no poll has expired it yet.
-- +goose StatementBegin
CREATE FUNCTION amends.mark_sent(to_consumer text, locked tid[], moment timestamptz)
RETURNS SETOF amends.claimed LANGUAGE plpgsql
SET enable_indexscan = off SET enable_tidscan = on AS $$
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
-- +goose StatementEnd

-- amends.lock_due locks a flow's longest-due rows, and returns as many as fit the
-- bytes. A row whose key has an earlier message with no verdict is parked instead.
-- +goose StatementBegin
CREATE FUNCTION amends.lock_due(to_consumer text, of_type text, floor timestamptz, moment timestamptz,
                                max_frames integer, max_bytes bigint, OUT chosen tid[], OUT parked integer)
LANGUAGE plpgsql AS $$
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
-- +goose StatementEnd

-- amends.claim marks as sent the rows that a flow may send now, and returns their
-- frames. docs/dev/architecture.md explains its states.
--
-- New messages, resends and revokes each have a share of their own, so that none
-- starves another. A frame is counted as 512 bytes more than its payload.
-- +goose StatementBegin
CREATE FUNCTION amends.claim(to_consumer text, of_type text, in_format text, lock_key integer,
                             due_floor timestamptz, sent_floor timestamptz, max_frames integer, max_bytes integer,
                             max_rows integer, with_resends boolean, with_revokes boolean, waits_for_standby boolean)
RETURNS SETOF amends.claimed LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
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
-- +goose StatementEnd

-- amends.note_reply records that a consumer has answered a frame that was sent at a
-- time, or NULL if it is not known which frame. It writes only as often as it must
-- to keep the flow from looking silent, since every claim reads the row.
-- +goose StatementBegin
CREATE FUNCTION amends.note_reply(from_consumer text, of_type text, sent timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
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
-- +goose StatementEnd

-- amends.settle_applied moves to the history those of these applied messages that need
-- no handler. attempts and results are objects by message id, and leave out the usual
-- values: the first attempt, and no result.
--
-- It gives way to a caller's transaction that holds one of the rows. Losing its commit
-- in a crash costs only a repeated frame.
-- +goose StatementBegin
CREATE FUNCTION amends.settle_applied(from_consumer text, ids uuid[], attempts jsonb, results jsonb)
RETURNS json LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '100ms' AS $$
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
-- +goose StatementEnd

-- amends.note_holding records that one replica of a consumer has these messages of a
-- flow in its queue, and room for so many more. They stay in flight. Any other overdue
-- frame of the flow is lost, or another replica will say that it holds it.
-- +goose StatementBegin
CREATE FUNCTION amends.note_holding(from_consumer text, ids uuid[], room integer)
RETURNS text LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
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
-- +goose StatementEnd

-- amends.admit inserts an inbox row for each frame that has none, before any handler
-- runs. It waits for any other transaction that has one of the messages, so the ids must
-- be sorted. A revoked or expired message is rejected there and then, and the others get
-- the presumed verdict. An array may be shorter than ids: types then repeats its first
-- element, and the others are NULL.
--
-- It returns NULL if every frame is new and for the handler, and otherwise the exceptions.
-- +goose StatementBegin
CREATE FUNCTION amends.admit(for_consumer text, from_source uuid, presumed text, ids uuid[], times bigint[], types text[],
                             correlation_ids text[], deadlines bigint[], revokes boolean[])
RETURNS json LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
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
-- +goose StatementEnd

-- amends.admit_one is amends.admit for one frame. Most are neither revoked nor repeated,
-- and for those it takes a third of the time.
-- +goose StatementBegin
CREATE FUNCTION amends.admit_one(for_consumer text, from_source uuid, presumed text, id uuid, micros bigint,
                                 of_type text, correlation text)
RETURNS json LANGUAGE plpgsql AS $$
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
-- +goose StatementEnd

-- amends.before_handler prepares a transaction for a handler. It limits how long the
-- transaction may be idle, and keeps the settings that the handler might change. It
-- returns 2 on a read-only server, 1 on one with a synchronous standby, and otherwise 0.
-- +goose StatementBegin
CREATE FUNCTION amends.before_handler(idle_milliseconds text) RETURNS integer LANGUAGE plpgsql AS $$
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
-- +goose StatementEnd

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 11, 4);
