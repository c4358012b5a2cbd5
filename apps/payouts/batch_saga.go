package payouts

import (
	"context"
	"time"

	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

// progress is the data of a batch's saga. The payments are rows, not data.
type progress struct {
	Cutoff   time.Time `json:"cutoff"`
	DueTime  time.Time `json:"due_time"`
	File     status    `json:"file"`
	Payments int64     `json:"payments"`
	Failures int       `json:"failures"`
}

type turn = saga.Turn[progress]

const (
	cutoffTimer = "cut-off"
	retryTimer  = "retry"

	// A failed export is retried without end, and often enough to notice soon that
	// the folder was fixed.
	firstRetry, longestRetry = time.Second, 30 * time.Second
)

// batchMachine decides when a batch is exported. The export itself is a command.
func batchMachine() saga.Machine[progress] {
	byBatch := func(r batchRef) string { return r.Batch }
	generated := saga.On(bankFileGenerated, func(_ context.Context, t *turn, f bankFile) error {
		t.Data.File, t.Data.Payments = exported, f.Payments
		return nil
	}).To("exported")

	return saga.Machine[progress]{
		Name: "payout-batch",
		Events: []saga.Event{
			saga.Correlate(batchClosed, byBatch),
			saga.Correlate(batchReleased, byBatch),
			saga.Correlate(bankFileGenerated, func(f bankFile) string { return f.Batch }),
		},
		States: []saga.State[progress]{
			{Name: "pending", Enter: awaitCutoff, On: []saga.Transition[progress]{
				saga.OnTimer(cutoffTimer, generate).To("exporting"),
				saga.On(batchClosed, generateNow).To("exporting"),
			}},
			{Name: "exporting", On: []saga.Transition[progress]{
				generated,
				saga.OnApplied(generateBankFile, onExportReport).To("exporting", "held", "empty"),
				saga.OnRejected(generateBankFile, func(_ context.Context, t *turn, _ outbox.Rejected[batchRef]) error {
					retryLater(t)
					return nil
				}),
				saga.OnTimer(retryTimer, generate),
			}},
			{Name: "held", On: []saga.Transition[progress]{
				generated,
				saga.On(batchReleased, generateNow).To("exporting"),
			}},
			{Name: "exported", Status: saga.Completed},
			{Name: "empty", Status: saga.Completed},
		},
	}
}

func awaitCutoff(_ context.Context, t *turn) error {
	t.SetTimer(cutoffTimer, t.Data.DueTime)
	return nil
}

func generate(_ context.Context, t *turn) error {
	t.Data.File = exporting
	t.Send(consumer, generateBankFile.New(batchRef{t.Key}))
	return nil
}

func generateNow(ctx context.Context, t *turn, _ batchRef) error { return generate(ctx, t) }

// onExportReport has nothing to do for an exported batch, whose event came first.
func onExportReport(_ context.Context, t *turn, m outbox.Applied[batchRef, exportReport]) error {
	t.Data.File = m.Result.Status
	switch t.Data.File {
	case held, empty:
		t.Goto(string(t.Data.File))
	case exporting:
		retryLater(t)
	}
	return nil
}

func retryLater(t *turn) {
	t.Data.Failures++
	wait := min(firstRetry<<min(t.Data.Failures-1, 10), longestRetry)
	t.SetTimer(retryTimer, t.Now.Add(wait))
}
