package adminsql

import (
	"context"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// A Period is a stretch of the outbox's recent past.
type Period struct {
	Start  time.Time
	Length time.Duration
	// Applied and Rejected count the messages that settled in it.
	Applied, Rejected int
	// Backlog is how many messages the outbox held at its end.
	Backlog int
}

// ReadTraffic returns the latest n periods of a length, oldest first. The last one is
// cut short by the present. Nothing is sampled: when each message was written and
// when it settled says it all, for as far back as the history is kept.
func ReadTraffic(ctx context.Context, tx *pg.Tx, length time.Duration, n int) ([]Period, error) {
	now, err := tx.Now(ctx)
	if err != nil {
		return nil, err
	}
	periods := make([]Period, n)
	for i := range periods {
		periods[i] = Period{Start: now.Truncate(length).Add(time.Duration(i+1-n) * length), Length: length}
	}
	periods[n-1].Length = now.Sub(periods[n-1].Start)

	// Periods count from 1 here, and 0 is all before them. One statement has one
	// snapshot, so a message that is being settled is counted once.
	type cohort struct {
		Written int             `db:"written"`
		Settled int             `db:"settled"`
		Verdict message.Verdict `db:"verdict"`
		Count   int             `db:"count"`
	}
	// The planner cannot tell how few the groups are, and would sort every row.
	tx.Pin(false)
	tx.Queue(`SET LOCAL enable_sort = off`)
	cohorts, err := pg.SelectAllWithoutJIT[cohort](ctx, tx, `
		SELECT width_bucket(create_time, $1::timestamptz[]) AS written, 0 AS settled, '' AS verdict, count(*)
		FROM amends.outbox GROUP BY 1
		UNION ALL
		SELECT width_bucket(create_time, $1), width_bucket(settle_time, $1), verdict, count(*)
		FROM amends.history WHERE settle_time >= $2 GROUP BY 1, 2, 3`,
		pg.Column(periods, func(p *Period) string { return pg.TimeText(p.Start) }), periods[0].Start)
	for _, c := range cohorts {
		gone := n
		if c.Settled > 0 {
			if gone = c.Settled - 1; c.Verdict == message.Applied {
				periods[gone].Applied += c.Count
			} else {
				periods[gone].Rejected += c.Count
			}
		}
		for i := max(c.Written-1, 0); i < gone; i++ {
			periods[i].Backlog += c.Count
		}
	}
	return periods, err
}
