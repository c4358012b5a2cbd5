package worker

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/cmd/internal/oncall"
	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/store"
)

type statusCommand struct{ output }

type status struct {
	Consumers []consumerStatus `json:"consumers"`
	Unrouted  []store.Unrouted `json:"unrouted,omitempty"`
	// Sources are those that send to consumers in this database.
	Sources []store.Mark `json:"sources,omitempty"`
}

type consumerStatus struct {
	Name          string `json:"name"`
	Pending       int    `json:"pending"`
	Dead          int    `json:"dead"`
	Unsettled     int    `json:"unsettled"`
	OldestSeconds int    `json:"oldest_seconds"`
	// OldestMessage holds the consumer's purge horizon back.
	OldestMessage *oldestMessage `json:"oldest_message,omitempty"`
	Paused        bool           `json:"paused,omitempty"`
}

type oldestMessage struct {
	ID    uuid.UUID `json:"id"`
	Type  string    `json:"type"`
	State string    `json:"state"`
}

func (c statusCommand) Run(ctx context.Context, env *program.Env) error {
	db, err := connect(ctx, env)
	if err != nil {
		return err
	}
	backlogs, err := db.Backlogs(ctx)
	if err != nil {
		return err
	}
	s := status{Consumers: make([]consumerStatus, len(backlogs))}
	for i, b := range backlogs {
		s.Consumers[i] = consumerStatus{b.Consumer, b.Pending, b.Dead, b.Unsettled, int(b.Oldest.Seconds()), nil, b.Paused}
		if b.OldestID.Valid {
			s.Consumers[i].OldestMessage = &oldestMessage{b.OldestID.UUID, b.OldestType, b.OldestState}
		}
	}
	err = db.InTx(ctx, func(tx *store.Tx) (err error) {
		if s.Unrouted, err = tx.Unrouted(ctx); err == nil {
			s.Sources, err = tx.Marks(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.print(env, s, s.describe)
}

const noConsumers = "No consumer is declared here. AMENDS_DATABASE_URL should name a sender's database."

func (s status) describe(p *page) {
	if len(s.Consumers) > 0 {
		s.describeBacklogs(p)
	} else if len(s.Sources) == 0 {
		p.row(noConsumers)
	}
	if len(s.Unrouted) > 0 {
		p.paragraph()
		p.row("UNROUTED EVENT", "COUNT")
		for _, u := range s.Unrouted {
			p.row(u.Type, u.Count)
		}
	}
	if len(s.Sources) > 0 {
		p.paragraph()
		p.row("INBOX", "SOURCE", "HOLDS NOTHING BEFORE", "HORIZON")
		for _, m := range s.Sources {
			p.row(m.Consumer, m.Source, oncall.Stamp(m.Oldest), oncall.Stamp(m.Horizon))
		}
	}
}

func (s status) describeBacklogs(p *page) {
	p.row("CONSUMER", "PENDING", "DEAD", "UNSETTLED", "OLDEST")
	for _, c := range s.Consumers {
		var oldest string
		if c.OldestMessage != nil {
			oldest = (time.Duration(c.OldestSeconds) * time.Second).String()
		}
		p.row(c.Name, c.Pending, c.Dead, c.Unsettled, oldest)
	}
	for _, c := range s.Consumers {
		if c.Paused || c.OldestMessage != nil {
			p.paragraph()
		}
		if c.Paused {
			p.say("%s is paused.", c.Name)
		}
		if m := c.OldestMessage; m != nil {
			p.say("%s's purge horizon cannot pass message %s (%s, %s).", c.Name, m.ID, m.Type, m.State)
		}
	}
}
