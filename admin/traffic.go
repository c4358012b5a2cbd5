package admin

import (
	"context"
	"time"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// A Period is a part of the outbox's recent past.
type Period struct {
	Start  time.Time
	Length time.Duration
	// Applied and Rejected count the messages that settled in it.
	Applied, Rejected int
	// Backlog is how many messages the outbox held at its end.
	Backlog int
}

// Traffic returns the latest n periods of a length, oldest first. The last one ends
// now. The counts are exact, for as far back as the history is kept.
func (c *Client) Traffic(ctx context.Context, length time.Duration, n int) ([]Period, error) {
	if length <= 0 || n <= 0 {
		return nil, usageError("traffic", "want a positive length and number of periods")
	}
	return read(ctx, c.db, func(tx *pg.Tx) ([]Period, error) { return readTraffic(ctx, tx, length, n) })
}

func readTraffic(ctx context.Context, tx *pg.Tx, length time.Duration, n int) ([]Period, error) {
	now, err := tx.Now(ctx)
	if err != nil {
		return nil, err
	}
	periods := make([]Period, n)
	for i := range periods {
		periods[i] = Period{Start: now.Truncate(length).Add(time.Duration(i+1-n) * length), Length: length}
	}
	periods[n-1].Length = now.Sub(periods[n-1].Start)

	type group struct {
		Written int             `db:"written"`
		Settled int             `db:"settled"`
		Verdict message.Verdict `db:"verdict"`
		Count   int             `db:"count"`
	}
	// The planner cannot tell how few the groups are, and would sort every row.
	tx.Pin(false)
	tx.Queue(`SET LOCAL enable_sort = off`)
	groups, err := pg.SelectAllWithoutJIT[group](ctx, tx, adminsql.CountTraffic,
		pg.Column(periods, func(p *Period) string { return pg.TimeText(p.Start) }), periods[0].Start)
	for _, c := range groups {
		gone := n
		if c.Settled > 0 {
			gone = c.Settled - 1
			if c.Verdict == message.Applied {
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
