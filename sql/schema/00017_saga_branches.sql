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

CREATE INDEX sagas_unstarted ON amends.sagas (create_time) WHERE version = 0;

CREATE INDEX outbox_saga_dead_revokes ON amends.outbox (update_time)
    WHERE state = 'dead' AND revoked AND listener = '@saga';

-- An earlier skip may have left a machine with nothing to move it. Being looked at
-- once makes such a machine stuck, and changes no other.
UPDATE amends.sagas s SET due_time = statement_timestamp()
WHERE due_time = 'infinity' AND status IN ('running', 'compensating')
  AND EXISTS (SELECT FROM amends.saga_history WHERE saga = s.id AND what = 'skipped');

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('engine', 17, 4);
