package admin

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/pg"
)

// checkSender looks in the inboxes for each verdict that the sender has.
func (a *auditor) checkSender(ctx context.Context, missing func(*consumerAuditor, adminsql.SentVerdict) error, differing func(*consumerAuditor, Discrepancy) error) error {
	rest, err := read(ctx, a.client.db, func(tx *pg.Tx) (adminsql.IDRange, error) { return adminsql.SentRange(ctx, tx) })
	for err == nil && rest.After != rest.Last && slices.ContainsFunc(a.consumers, (*consumerAuditor).open) {
		var verdicts []adminsql.SentVerdict
		verdicts, err = read(ctx, a.client.db, func(tx *pg.Tx) ([]adminsql.SentVerdict, error) {
			page, err := adminsql.NextSentPage(ctx, tx, rest, auditPageSize)
			if err != nil {
				return nil, err
			}
			rest.After = page.Last
			return adminsql.SentVerdicts(ctx, tx, page)
		})
		slices.SortFunc(verdicts, func(a, b adminsql.SentVerdict) int { return bytes.Compare(a.ID[:], b.ID[:]) })
		for _, l := range a.consumers {
			own := slices.DeleteFunc(slices.Clone(verdicts), func(h adminsql.SentVerdict) bool { return h.Consumer != l.Name })
			// A message that was put back in the outbox has settled more than once.
			own = slices.CompactFunc(own, func(a, b adminsql.SentVerdict) bool { return a.ID == b.ID && a.Verdict == b.Verdict })
			if err == nil && l.open() && len(own) > 0 {
				err = l.compare(ctx, own, missing, differing)
			}
		}
	}
	return err
}

func (l *consumerAuditor) compare(ctx context.Context, verdicts []adminsql.SentVerdict, missing func(*consumerAuditor, adminsql.SentVerdict) error, differing func(*consumerAuditor, Discrepancy) error) (err error) {
	var horizon time.Time
	inbox := map[uuid.UUID]adminsql.Receipt{}
	if !l.read(ctx, func(tx *pg.Tx) error {
		receipts, err := adminsql.Receipts(ctx, tx, distinct(verdicts, func(h adminsql.SentVerdict) uuid.UUID { return h.ID }))
		for _, r := range receipts {
			if r.SourceKey == l.sourceKey {
				inbox[r.ID] = r
			}
		}
		if err == nil {
			horizon, err = inboxsql.Horizon(ctx, tx, l.sourceKey)
		}
		return err
	}) {
		return nil
	}
	for _, h := range verdicts {
		switch r, has := inbox[h.ID]; {
		case r.Verdict == h.Verdict:
			l.Agreed++
		case r.Verdict != "":
			d := lost(h)
			d.Fault, d.Inbox, d.Detail = Differs, r.Verdict, r.Reason
			err = differing(l, d)
		case h.Resolved, !has && h.Time.Before(horizon):
			l.Unjudged++
		default:
			err = missing(l, h)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkInbox looks at the sender for each message that a consumer has.
func (a *auditor) checkInbox(ctx context.Context, l *consumerAuditor) error {
	for rest := l.whole; l.open() && rest.After != rest.Last; {
		var receipts []adminsql.Receipt
		if !l.read(ctx, func(tx *pg.Tx) error {
			page, err := adminsql.NextReceivedPage(ctx, tx, rest, auditPageSize)
			if err != nil {
				return err
			}
			rest.After = page.Last
			receipts, err = adminsql.ReceiptsIn(ctx, tx, l.sourceKey, page)
			return err
		}) {
			return nil
		}
		if err := a.checkReceipts(ctx, l, receipts); err != nil {
			return err
		}
	}
	return nil
}

func (a *auditor) checkReceipts(ctx context.Context, l *consumerAuditor, receipts []adminsql.Receipt) error {
	var (
		unknown []uuid.UUID
		horizon time.Time
	)
	err := a.client.db.View(ctx, func(tx *pg.Tx) (err error) {
		if unknown, err = adminsql.Unknown(ctx, tx, l.Name, distinct(receipts, func(r adminsql.Receipt) uuid.UUID { return r.ID })); err == nil {
			horizon, err = adminsql.HistoryHorizon(ctx, tx)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("read the sender's database: %w", err)
	}
	for _, r := range receipts {
		switch {
		case !slices.Contains(unknown, r.ID):
		case !r.Time.After(horizon):
			l.Unjudged++
		default:
			d := Discrepancy{Ref: Ref{ID: r.ID, Consumer: l.Name}, Fault: Unknown, Type: r.Type, Time: r.Time, Inbox: r.Verdict, Detail: r.Reason}
			if err := a.note(l, d); err != nil {
				return err
			}
		}
	}
	return nil
}
