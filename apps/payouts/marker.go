package payouts

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/amends/amends"
	"github.com/amends/amends/apps/payouts/folder"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/message"
)

// A marker says which draft of a batch may have been handed over. It is kept in
// the folder, so it survives a restore of the database.
type marker struct {
	Draft folder.Draft `json:"draft"`
	bankFile
}

// unreadable stands for the draft in a marker that has been damaged.
const unreadable folder.Draft = "unreadable"

// Scan implements sql.Scanner, for a jsonb column.
func (m *marker) Scan(value any) error {
	text, _ := value.([]byte) // Anything else fails as empty input.
	return json.Unmarshal(text, m)
}

func (m marker) encode() []byte {
	text, _ := json.Marshal(m) // Strings and numbers cannot fail.
	return append(text, '\n')
}

// problem says why a batch that meets m is held.
func (m marker) problem() string {
	if m.Draft == unreadable {
		return "its marker in the folder is unreadable, so an earlier file may have gone to the bank"
	}
	return fmt.Sprintf("an earlier file may have gone to the bank: %s (payments: %d, EUR %s)", m.File, m.Payments, m.Total)
}

func (b batch) marker() marker { return marker{b.Draft, b.bankFile()} }

// readMarker returns nil if the batch has no marker.
func (x exporter) readMarker(id string) (*marker, error) {
	text, exists, err := folder.NewMarker(x.dir, id).Read()
	if err != nil {
		return nil, fmt.Errorf("reading the batch's marker in AMENDS_PAYOUTS_DIR: %w", err)
	}
	if !exists {
		return nil, nil
	}
	var m marker
	if json.Unmarshal(text, &m) != nil || m.Draft == "" {
		m = marker{Draft: unreadable}
	}
	return &m, nil
}

// blockedBy reports whether m shows a file that may have gone out, and that no
// operator has decided about. The batch's own marker counts once its draft has
// vanished: that is how a restore to the middle of an export looks.
func (b batch) blockedBy(m *marker, state folder.DraftState) bool {
	switch {
	case m == nil, m.Draft == b.Draft && state == folder.Ready:
		return false
	case b.Forced:
		return m.Draft != b.EarlierFile.Draft
	}
	return true
}

// mark writes the marker of the recorded draft. found is the marker that is
// there now, which an operator has overridden, or nil.
func (x exporter) mark(b batch, found *marker) error {
	file := folder.NewMarker(x.dir, b.ID)
	write := file.Create
	if found != nil {
		write = file.Replace
	}
	if err := write(b.marker().encode()); err != nil {
		return fmt.Errorf("writing the marker of batch %s into AMENDS_PAYOUTS_DIR: %w", b.ID, err)
	}
	return nil
}

// holdForMarker changes nothing if another exporter has recorded a draft since b
// was read. The marker is then that draft's.
func (x exporter) holdForMarker(ctx context.Context, b batch, m marker) error {
	done, err := x.update(ctx, `
		UPDATE payout_batch SET status = 'held', earlier_file = $2, forced = false, problem = $3
		WHERE id = $1 AND status = 'exporting' AND draft = $4`,
		b.ID, string(m.encode()), m.problem(), b.Draft)
	if done && err == nil {
		x.service.log.WarnContext(ctx, "a file is held, as the folder has the marker of an earlier one; compare the batch with what the bank has",
			"batch", b.ID, "earlier_file", m.File)
	}
	return err
}

const (
	markInterval = 10 * time.Second
	markPageSize = 500
)

// markExported writes the missing markers of exported batches, such as those that
// the first release exported. Unless all is set, it skips those that it has seen.
func (x exporter) markExported(ctx context.Context, all bool) error {
	for after := ""; ; {
		var page []batch
		err := x.service.inTx(ctx, func(tx message.Tx) error {
			page = nil
			return sqlx.SelectContext(ctx, tx, &page, `
				SELECT id, msg_id, execution_date, coalesce(payments, 0) AS payments, total_cents, draft, sha256,
				       CASE WHEN msg_id = '' THEN '' ELSE id || '.' || msg_id || '.xml' END AS file
				FROM payout_batch WHERE status = 'exported' AND ($3 OR NOT marked) AND id > $1
				ORDER BY id LIMIT $2`, after, markPageSize, all)
		})
		if err != nil || len(page) == 0 {
			return err
		}
		if err := x.markPage(ctx, page); err != nil {
			return err
		}
		after = page[len(page)-1].ID
	}
}

func (x exporter) markPage(ctx context.Context, page []batch) error {
	var ids pq.StringArray
	for _, b := range page {
		found, err := x.readMarker(b.ID)
		if err == nil && found == nil {
			err = x.mark(b, nil)
		}
		if err != nil {
			return err
		}
		ids = append(ids, b.ID)
	}
	return x.service.inTx(ctx, func(tx message.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE payout_batch SET marked = true WHERE id = ANY ($1) AND NOT marked`, ids)
		return err
	})
}

// startMarking checks the markers of all exported batches, since the folder may be
// a new one. The task that it returns tries again if that failed, and then marks
// what a first-release process beside this one exports.
func (x exporter) startMarking(ctx context.Context) cli.Task {
	all, warned := true, false
	pass := func(ctx context.Context) {
		switch err := x.markExported(ctx, all); {
		case err == nil:
			all, warned = false, false
		case !warned && ctx.Err() == nil && !amends.IsOutage(err):
			warned = true
			x.service.log.WarnContext(ctx, "exported batches may lack their markers; this is tried again", "error", err)
		}
	}
	pass(ctx)
	return func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(markInterval):
				pass(ctx)
			}
		}
	}
}

type migrateCommand struct{ cli.MigrateCommand }

// Run also writes the markers of exported batches, if it is given the folder.
func (c migrateCommand) Run(ctx context.Context, env *cli.Env) error {
	if err := c.MigrateCommand.Run(ctx, env); err != nil {
		return err
	}
	if env.Settings.PayoutsDir == "" {
		return nil
	}
	client, err := env.Client(amends.Config{})
	if err != nil {
		return err
	}
	x := exporter{service: &service{client: client, log: env.Log}, dir: env.Settings.PayoutsDir}
	return x.markExported(ctx, true)
}
