-- +goose Up

-- A row for each piece of work that is suspected of killing its process. The row
-- is committed before the work runs and deleted after it, so one that is left
-- behind shows that the process died during that run.
CREATE TABLE amends.run_marks (
    work         text COLLATE "C" PRIMARY KEY,
    update_time  timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- The process that is running the work, or NULL between runs.
    process      uuid,
    -- Whether the work runs with no other handler beside it in the process.
    alone        boolean NOT NULL,
    -- How many processes in a row died while it ran alone.
    deaths       integer NOT NULL,
    -- The try at which the work was reported for that. A later try runs it again.
    reported_try bigint NOT NULL
);

-- When the call that holds the lease times out. The lease is renewed past this
-- time if the handler has not returned. It also identifies that run of the call.
ALTER TABLE amends.inbox ADD COLUMN timeout_time timestamptz;

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 5, 4);
