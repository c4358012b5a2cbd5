-- +goose Up

-- While an instance has many branches, these rows hold the latest changes to its data
-- and progress. Each applies to the result of the one before.
CREATE TABLE amends.saga_patches (
    saga     bigint,
    position integer,
    patch    json NOT NULL,
    PRIMARY KEY (saga, position)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0);

-- patch_turn is set while an instance has patches. The first release does not know them,
-- and would act on old progress. It raises turn without patch_turn, so the check makes it
-- leave such an instance to a newer process.
ALTER TABLE amends.sagas
    ADD COLUMN patch_turn integer,
    ADD CONSTRAINT patched_saga_needs_a_newer_release CHECK (patch_turn = turn) NOT VALID;

-- amends.lock_due_saga locks the longest-due instance of the first queue that has one,
-- other than those to skip. The first four arrays have an element for each queue.
-- +goose StatementBegin
CREATE FUNCTION amends.lock_due_saga(names text[], versions integer[], starveds boolean[], floors text[], skip bigint[])
RETURNS TABLE (id bigint, name text, version integer, key text, turn integer, mail integer, status text, state text,
               correlation_id text, traceparent text, headers jsonb, data json, progress json, create_time timestamptz,
               due_time timestamptz, now timestamptz, starved boolean, lease_time timestamptz, patched boolean)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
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
-- +goose StatementEnd

CREATE INDEX sagas_unstarted ON amends.sagas (create_time) WHERE version = 0;

CREATE INDEX outbox_saga_dead_revokes ON amends.outbox (update_time)
    WHERE state = 'dead' AND revoked AND listener = '@saga';

-- An earlier skip may have left a machine with nothing to move it. Being looked at
-- once makes such a machine stuck, and changes no other.
UPDATE amends.sagas s SET due_time = statement_timestamp()
WHERE due_time = 'infinity' AND status IN ('running', 'compensating')
  AND EXISTS (SELECT FROM amends.saga_history WHERE saga = s.id AND what = 'skipped');

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 16, 4);
