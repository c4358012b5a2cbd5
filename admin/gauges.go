package admin

import (
	"context"
	"time"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// Gauges are the counts of a Status that metrics need. They cost less to read.
type Gauges struct {
	// Consumers have only their Name, Pending, Delayed, Dead, Unsettled, OldestSeconds and Paused.
	Consumers []ConsumerStatus
	Sagas     []SagaStatus
	Findings  []AppFindings
}

// AppFindings counts an application's findings of one kind.
type AppFindings struct {
	App, Kind string
	Count     int
}

// Gauges reads the whole outbox once.
func (c *Client) Gauges(ctx context.Context) (Gauges, error) {
	return read(ctx, c.db, func(tx *pg.Tx) (g Gauges, err error) {
		backlogs, err := adminsql.Backlogs(ctx, tx, time.Time{})
		if err != nil {
			return g, err
		}
		for _, b := range backlogs {
			g.Consumers = append(g.Consumers, consumerCounts(b))
		}
		tallies, err := sagasql.SagaTallies(ctx, tx)
		if err != nil {
			return g, err
		}
		g.Sagas = sagaStatuses(tallies, time.Now())
		findings, err := adminsql.AppFindings(ctx, tx, 1)
		for _, f := range findings {
			g.Findings = append(g.Findings, AppFindings{f.App, f.Kind, f.Total})
		}
		return g, err
	})
}

func consumerCounts(b adminsql.Backlog) ConsumerStatus {
	return ConsumerStatus{
		Name: b.Consumer, Pending: b.Pending, Delayed: b.Delayed, Dead: b.Dead, Unsettled: b.Unsettled,
		OldestSeconds: int(b.Oldest.Seconds()), Paused: b.Paused,
	}
}
