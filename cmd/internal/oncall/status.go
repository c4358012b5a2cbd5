package oncall

import (
	"context"

	"github.com/amends/amends/internal/store"
)

// Status reads the whole outbox, so ask for it at most every second or two.
func (d *Desk) Status(ctx context.Context) (Status, error) {
	backlogs, err := d.db.Backlogs(ctx)
	if err != nil {
		return Status{}, err
	}
	s := Status{Findings: []Finding{}, Consumers: []ConsumerStatus{}, Sagas: []SagaStatus{}, Jobs: []JobStatus{}}
	for _, b := range backlogs {
		c := ConsumerStatus{Name: b.Consumer, Pending: b.Pending, Dead: b.Dead, Unsettled: b.Unsettled, OldestSeconds: int(b.Oldest.Seconds()), Paused: b.Paused}
		if b.OldestID.Valid {
			c.OldestMessage = &OldestMessage{b.OldestID.UUID, b.OldestType, b.OldestState}
		}
		s.Consumers = append(s.Consumers, c)
	}
	return read(ctx, d.db, func(tx *store.Tx) (_ Status, err error) {
		if s.Time, err = tx.Now(ctx); err != nil {
			return s, err
		}
		if s.Unrouted, err = tx.Unrouted(ctx); err == nil {
			s.Sources, err = tx.Marks(ctx)
		}
		return s, err
	})
}
