-- +goose Up

ALTER TABLE public.payout_batch
    -- The marker of an earlier file for this batch, if the export has met one.
    ADD COLUMN earlier_file jsonb,
    -- Whether an operator has let the batch go in spite of that marker.
    ADD COLUMN forced boolean NOT NULL DEFAULT false,
    -- Whether the marker of an exported batch has been seen in the folder.
    ADD COLUMN marked boolean NOT NULL DEFAULT false,
    -- The first release's "batches release" knows nothing of markers. This stops it.
    ADD CONSTRAINT payout_batch_release_needs_force CHECK (earlier_file IS NULL OR forced OR status IN ('held', 'exported'));

CREATE INDEX payout_batch_unmarked ON public.payout_batch (id) WHERE status = 'exported' AND NOT marked;
CREATE INDEX payout_batch_unfinished ON public.payout_batch (id) WHERE status IN ('exporting', 'held');

-- worker status and the metrics read every view that is named amends.APP_findings.
-- A batch's id needs no quoting in a shell.
CREATE VIEW amends.payouts_findings AS
SELECT CASE status WHEN 'held' THEN 'held' ELSE 'export' END AS kind,
       CASE WHEN status = 'exporting' THEN
                format('The export of payout batch %s is failing: %s. Fix the cause, and check the batch.', id, problem)
            WHEN earlier_file IS NOT NULL AND NOT forced THEN
                format('Payout batch %s is held: %s. Compare the batch with what the bank has.', id, problem)
            ELSE
                format('Payout batch %s is held, as its execution date %s has passed. Release it, with or without --redate.', id, execution_date)
       END AS text,
       CASE WHEN status = 'held' AND (earlier_file IS NULL OR forced) THEN 'payouts batches release ' ELSE 'payouts batches show ' END || id AS command
FROM public.payout_batch
WHERE status IN ('exporting', 'held') AND (status = 'held' OR problem <> '');

INSERT INTO amends.compatibility (tables, version, oldest) VALUES ('payouts', 2, 1);
