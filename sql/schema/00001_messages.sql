-- +goose Up

-- The one row here names this database as a sender.
CREATE TABLE amends.identity (
    source uuid NOT NULL DEFAULT gen_random_uuid(),
    single boolean PRIMARY KEY DEFAULT true CHECK (single)
);
INSERT INTO amends.identity DEFAULT VALUES;

-- A UUIDv7: the time in milliseconds, the version, then the variant and random
-- digits of a UUIDv4.
CREATE FUNCTION amends.new_message_id() RETURNS uuid LANGUAGE sql VOLATILE
RETURN (lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
        || '7' || right(replace(gen_random_uuid()::text, '-', ''), 19))::uuid;

-- How messages travel to each consumer.
CREATE TABLE amends.consumers (
    name          text COLLATE "C" PRIMARY KEY,
    send_channel  text NOT NULL,
    reply_channel text NOT NULL,
    transport     text NOT NULL DEFAULT 'pubsub',
    format        text NOT NULL DEFAULT 'cloudevents',
    bare_type     text,
    resend_after  interval NOT NULL DEFAULT '5 seconds' CHECK (resend_after > '0'),
    retry_after   interval NOT NULL DEFAULT '1 second' CHECK (retry_after > '0'),
    max_failures  integer NOT NULL DEFAULT 10 CHECK (max_failures > 0),
    paused        boolean NOT NULL DEFAULT false,
    -- The resend job's mark: relays send again what was last sent by then.
    resend_before timestamptz NOT NULL DEFAULT '-infinity'
);

CREATE TABLE amends.routes (
    type     text COLLATE "C",
    consumer text COLLATE "C" REFERENCES amends.consumers ON DELETE CASCADE,
    PRIMARY KEY (type, consumer)
);

-- A flow is the messages of one type to one consumer. Silence is judged for
-- each flow, so a type that is slow or not yet deployed holds up no other.
-- A flow has its row from its first frame on.
CREATE TABLE amends.flows (
    consumer   text COLLATE "C",
    type       text COLLATE "C",
    reply_time timestamptz NOT NULL DEFAULT '-infinity',
    probe_time timestamptz NOT NULL DEFAULT '-infinity',
    PRIMARY KEY (consumer, type)
);

-- Identity columns do not reach partitions, so the id comes from a sequence.
-- It must cache nothing: key order relies on ids rising across sessions.
CREATE SEQUENCE amends.outbox_id CACHE 1;

-- Messages that are not settled yet. No foreign key: it would lock a shared
-- row in the sender's transaction.
CREATE TABLE amends.outbox (
    id              bigint NOT NULL DEFAULT nextval('amends.outbox_id'),
    message_id      uuid NOT NULL DEFAULT amends.new_message_id(),
    create_time     timestamptz NOT NULL DEFAULT statement_timestamp(),
    update_time     timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- When the row may next be sent, or its stored verdict next be handled.
    due_time        timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- Set while a frame is unanswered.
    send_time       timestamptz,
    deadline        timestamptz,
    -- The message of the same key whose verdict this one waits for.
    parked_behind   uuid,
    -- The payload's length, so that bounding a claim reads no payload.
    size            integer,
    attempt         integer NOT NULL DEFAULT 0,
    -- Failures of attempts up to this one are counted already.
    failed_attempt  integer NOT NULL DEFAULT 0,
    failures        integer NOT NULL DEFAULT 0,
    revoked         boolean NOT NULL DEFAULT false,
    -- Whether the sender has a handler that must hear "applied".
    applied_handler boolean NOT NULL DEFAULT false,
    state           text COLLATE "C" NOT NULL DEFAULT 'pending'
                    CHECK (state IN ('pending', 'dead', 'applied', 'rejected')),
    consumer        text COLLATE "C" NOT NULL,
    type            text COLLATE "C" NOT NULL,
    key             text COLLATE "C",
    -- Who hears the verdict in place of the type's handlers, and their note.
    listener        text COLLATE "C",
    reference       text,
    correlation_id  text,
    traceparent     text,
    error           text,
    reason          text,
    result          json,
    payload         json NOT NULL,
    PRIMARY KEY (message_id, consumer)
) PARTITION BY LIST (consumer);

-- Every index but the primary key is partial. A plain message is in one of
-- them at a time, and a lookup by id has no wrong index to choose.
CREATE INDEX outbox_ready ON amends.outbox (consumer, type, due_time)
    WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL;
CREATE INDEX outbox_unanswered ON amends.outbox (consumer, type, send_time)
    WHERE state = 'pending' AND send_time IS NOT NULL;
CREATE INDEX outbox_unsettled ON amends.outbox ((coalesce(listener, type)), state, due_time)
    WHERE state IN ('applied', 'rejected');
CREATE INDEX outbox_deadline ON amends.outbox (deadline)
    WHERE deadline IS NOT NULL AND NOT revoked AND state IN ('pending', 'dead');
CREATE INDEX outbox_key ON amends.outbox (consumer, key, id)
    WHERE key IS NOT NULL AND state IN ('pending', 'dead');
CREATE INDEX outbox_parked ON amends.outbox (parked_behind, consumer)
    WHERE parked_behind IS NOT NULL;

-- Whether a running outbox may have something to do. An idle one asks this in
-- place of its poll. Each part reads the start of one index, whatever the
-- statistics say, and as a function it keeps its plan and takes one round trip.
-- +goose StatementBegin
CREATE FUNCTION amends.has_work() RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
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
-- +goose StatementEnd

-- Settled messages. An id is not unique here: a message that is put back in
-- the outbox settles again.
CREATE TABLE amends.history (
    id             bigint NOT NULL,
    message_id     uuid NOT NULL,
    create_time    timestamptz NOT NULL,
    settle_time    timestamptz NOT NULL DEFAULT statement_timestamp(),
    attempt        integer NOT NULL,
    failures       integer NOT NULL,
    revoked        boolean NOT NULL,
    verdict        text COLLATE "C" NOT NULL,
    consumer       text COLLATE "C" NOT NULL,
    type           text COLLATE "C" NOT NULL,
    key            text COLLATE "C",
    correlation_id text,
    error          text,
    reason         text,
    result         json,
    payload        json NOT NULL
);
CREATE INDEX history_message ON amends.history (message_id);
CREATE INDEX history_settled ON amends.history (settle_time);

-- Events that no consumer was routed to. A row for each, since a counter would
-- be a lock shared between business transactions.
CREATE TABLE amends.unrouted (
    message_id  uuid NOT NULL,
    create_time timestamptz NOT NULL DEFAULT statement_timestamp(),
    type        text COLLATE "C" NOT NULL
);
CREATE INDEX unrouted_created ON amends.unrouted (create_time);

-- One row for each message received. The verdict is NULL only while a call
-- outside the database may have begun.
CREATE TABLE amends.inbox (
    message_id     uuid NOT NULL,
    source         uuid NOT NULL,
    -- The message's own time, which every copy of it repeats.
    message_time   timestamptz NOT NULL,
    create_time    timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- Until when the process that began a call has it to itself.
    lease_time     timestamptz,
    consumer       text COLLATE "C" NOT NULL,
    type           text COLLATE "C" NOT NULL,
    verdict        text COLLATE "C",
    correlation_id text,
    reason         text,
    result         json,
    PRIMARY KEY (message_id, source, consumer)
) PARTITION BY LIST (consumer);
CREATE INDEX inbox_purgeable ON amends.inbox (consumer, source, message_time)
    WHERE verdict IS NOT NULL;

-- What a consumer knows of each sender.
CREATE TABLE amends.sources (
    consumer text COLLATE "C",
    source   uuid,
    -- The source last said that it holds no message older than this.
    oldest   timestamptz NOT NULL,
    -- Inbox rows of earlier messages may be purged. It never goes back.
    horizon  timestamptz,
    PRIMARY KEY (consumer, source)
);

CREATE TABLE amends.business_keys (
    consumer    text COLLATE "C",
    key         text COLLATE "C",
    message_id  uuid NOT NULL,
    create_time timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (consumer, key)
);

-- Each scheduled job's latest run, by any process.
CREATE TABLE amends.jobs (
    name     text COLLATE "C" PRIMARY KEY,
    run_time timestamptz NOT NULL,
    error    text
);

-- amends.partition gives a consumer's share of 'outbox' or 'inbox' a table of
-- its own, and moves its rows there.
-- +goose StatementBegin
CREATE FUNCTION amends.partition(parent text, consumer text, schema text, name text)
RETURNS void LANGUAGE plpgsql AS $$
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
-- +goose StatementEnd

-- A queue's rows all die young, so it is vacuumed by a count of dead rows and
-- not by a share of its size. Other partitions copy these settings.
CREATE TABLE amends.outbox_default PARTITION OF amends.outbox DEFAULT
    WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0);
CREATE TABLE amends.inbox_default PARTITION OF amends.inbox DEFAULT
    WITH (autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE amends.history SET (autovacuum_vacuum_scale_factor = 0.02);
