-- +goose Up

-- Each version of each saga that some process has registered.
CREATE TABLE amends.saga_definitions (
    name        text COLLATE "C",
    version     integer,
    graph       jsonb NOT NULL,
    -- Running engines that have this version renew it.
    served_time timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (name, version)
);

-- One row for each name and key, for good. All that happens to an instance
-- happens under this row's lock.
CREATE TABLE amends.sagas (
    id             bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    create_time    timestamptz NOT NULL DEFAULT statement_timestamp(),
    update_time    timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- When it next has work: 'infinity' while it waits for mail, and NULL once
    -- it has finished.
    due_time       timestamptz,
    -- Until when the process that makes its call has it to itself.
    lease_time     timestamptz,
    -- 0 while the row only keeps events for an instance that has not started.
    version        integer NOT NULL,
    -- Rises with each change, and so fences off a process that was overtaken.
    turn           integer NOT NULL DEFAULT 0,
    -- How many rows of saga_mail are its.
    mail           integer NOT NULL DEFAULT 0,
    -- Whether it is due only for a call, which needs a free slot.
    starved        boolean NOT NULL DEFAULT false,
    -- Whether only the marker of a finished instance is left.
    purged         boolean NOT NULL DEFAULT false,
    name           text COLLATE "C" NOT NULL,
    key            text COLLATE "C" NOT NULL,
    status         text COLLATE "C" NOT NULL,
    state          text,
    correlation_id text,
    traceparent    text,
    data           json,
    -- Its tasks, outstanding commands and timers.
    progress       json,
    PRIMARY KEY (name, key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX sagas_due ON amends.sagas (name, version, starved, due_time) WHERE due_time IS NOT NULL;
CREATE INDEX sagas_stuck ON amends.sagas (update_time) WHERE status = 'stuck';
CREATE INDEX sagas_purgeable ON amends.sagas (update_time) WHERE due_time IS NULL AND NOT purged;

-- Events, verdicts and requests that an instance has yet to act on. Whoever
-- posts one needs none of the saga's code.
CREATE TABLE amends.saga_mail (
    saga        bigint NOT NULL,
    id          bigint GENERATED ALWAYS AS IDENTITY,
    create_time timestamptz NOT NULL DEFAULT statement_timestamp(),
    message_id  uuid,
    revoked     boolean NOT NULL,
    kind        text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    consumer    text,
    reason      text,
    result      json,
    payload     json,
    PRIMARY KEY (saga, kind, name, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0);

CREATE TABLE amends.saga_history (
    saga        bigint NOT NULL,
    id          bigint GENERATED ALWAYS AS IDENTITY,
    create_time timestamptz NOT NULL DEFAULT statement_timestamp(),
    message_id  uuid,
    undo        boolean NOT NULL DEFAULT false,
    subject     text NOT NULL,
    what        text NOT NULL,
    detail      text NOT NULL,
    PRIMARY KEY (saga, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

-- A saga does not wait for an operator to give up on its dead command.
CREATE INDEX outbox_saga_dead ON amends.outbox (update_time)
    WHERE state = 'dead' AND NOT revoked AND listener = '@saga';
