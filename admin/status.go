package admin

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/message"
)

const (
	// Rates go by this long, or by this many settled messages if that is shorter.
	rateWindow = 30 * time.Second
	rateRows   = 20_000
	// redisPatience bounds what a Redis that is away adds to a status.
	redisPatience = 2 * time.Second
)

// facts are what a Status is made from.
type facts struct {
	now        time.Time
	declared   []outboxsql.Consumer
	backlogs   []adminsql.Backlog
	oldest     map[string]adminsql.Message
	window     time.Duration
	drains     []adminsql.Drain
	pulses     []adminsql.FlowHealth
	errors     map[string][]CommonError
	keys       map[string][]BlockingKey
	tallies    []sagasql.SagaTally
	runs       []adminsql.Run
	retentions map[string]time.Duration
	neglected  []string
	holders    []adminsql.Holder
	handlers   []outboxsql.AppliedHandler
	unrouted   []adminsql.Unrouted
	marks      []adminsql.Mark
	identity   identitysql.Identity
	conflicts  identitysql.IdentityConflicts
	apps       []adminsql.AppFinding

	subscribed   map[string]bool
	redisErr     error
	writeProblem *writeProblem
}

// Status reads the whole outbox, so ask for it at most every second or two.
func (d *Client) Status(ctx context.Context) (Status, error) {
	var f facts
	err := view(ctx, d.db, func(tx *pg.Tx) error {
		if err := f.readMessages(ctx, tx); err != nil {
			return err
		}
		if err := f.readIdentity(ctx, tx); err != nil {
			return err
		}
		return f.readRest(ctx, tx, d.long)
	})
	if err == nil {
		f.writeProblem, err = findWriteProblem(ctx, d.db)
	}
	if err != nil {
		return Status{}, fmt.Errorf("read the status: %w", err)
	}
	f.subscribed, f.redisErr = d.subscribed(ctx, f.declared)
	return f.status(), ctx.Err()
}

func (f *facts) readMessages(ctx context.Context, tx *pg.Tx) (err error) {
	if f.now, err = tx.Now(ctx); err != nil {
		return err
	}
	var since time.Time
	if f.drains, since, err = adminsql.Drains(ctx, tx, f.now.Add(-rateWindow), rateRows); err != nil {
		return err
	}
	f.window = max(f.now.Sub(since), time.Millisecond)
	if f.backlogs, err = adminsql.Backlogs(ctx, tx, since); err != nil {
		return err
	}
	f.oldest = map[string]adminsql.Message{}
	for _, b := range f.backlogs {
		found, err := adminsql.OldestMessage(ctx, tx, b)
		if err != nil {
			return err
		}
		for _, m := range found {
			f.oldest[b.Consumer] = m
		}
	}
	if f.pulses, err = adminsql.ListFlowHealth(ctx, tx); err != nil {
		return err
	}
	return f.readCauses(ctx, tx)
}

func (f *facts) readRest(ctx context.Context, tx *pg.Tx, long time.Duration) (err error) {
	if f.declared, err = outboxsql.Consumers(ctx, tx); err != nil {
		return err
	}
	if f.runs, err = adminsql.Runs(ctx, tx); err != nil {
		return err
	}
	if f.retentions, err = jobsql.Retentions(ctx, tx); err != nil {
		return err
	}
	if f.neglected, err = outboxsql.Neglected(ctx, tx, resendPatience); err != nil {
		return err
	}
	if f.marks, err = adminsql.Marks(ctx, tx); err != nil {
		return err
	}
	if f.tallies, err = sagasql.SagaTallies(ctx, tx); err != nil {
		return err
	}
	if f.handlers, err = outboxsql.AppliedHandlers(ctx, tx); err != nil {
		return err
	}
	if f.unrouted, err = adminsql.CountUnrouted(ctx, tx); err != nil {
		return err
	}
	if f.apps, err = adminsql.AppFindings(ctx, tx, findingsPerKind); err != nil {
		return err
	}
	f.holders, err = adminsql.Holders(ctx, tx, long)
	return err
}

// A counter is a transport that can tell who listens.
type counter interface {
	Subscribers(context.Context, message.Channel) (int, error)
}

func (d *Client) subscribed(ctx context.Context, consumers []outboxsql.Consumer) (map[string]bool, error) {
	transport, ok := d.transport.(counter)
	if !ok {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, redisPatience)
	defer cancel()
	subscribed := map[string]bool{}
	for _, c := range consumers {
		n, err := transport.Subscribers(ctx, message.Channel{Name: c.SendChannel, Mode: c.Mode, Group: c.Name})
		if err == nil && n == 0 && c.Mode == message.Streams {
			n, err = transport.Subscribers(ctx, message.Channel{Name: c.SendChannel, Mode: c.Mode, Group: identity.OwnGroup(c.Name, c.Paired)})
		}
		if err != nil {
			return subscribed, err
		}
		subscribed[c.Name] = n > 0
	}
	return subscribed, nil
}

func (f *facts) status() Status {
	s := Status{Time: f.now.UTC(), Consumers: []ConsumerStatus{}, Sagas: []SagaStatus{}, Unrouted: f.unrouted, Sources: f.marks}
	s.AppliedHandlers = f.handlers
	for _, b := range f.backlogs {
		s.Consumers = append(s.Consumers, f.consumer(b))
	}
	for _, t := range f.tallies {
		s.Sagas = append(s.Sagas, SagaStatus{
			Name: t.Name, Version: t.Version, Running: t.Running, Compensating: t.Compensating, Stuck: t.Stuck,
			Served: t.Unserved < patience, LastServed: s.Time.Add(-t.Unserved),
		})
	}
	for _, name := range []string{jobsql.ResendJob, jobsql.PurgeJob} {
		job := JobStatus{Name: name}
		if i := slices.IndexFunc(f.runs, func(r adminsql.Run) bool { return r.Job == name }); i >= 0 {
			job.LastRun, job.Error = f.runs[i].Time, f.runs[i].Error
		}
		s.Jobs = append(s.Jobs, job)
	}
	s.Findings = f.diagnose(s)
	return s
}

func (f *facts) consumer(b adminsql.Backlog) ConsumerStatus {
	c := ConsumerStatus{
		Name: b.Consumer, Pending: b.Pending, Dead: b.Dead, Unsettled: b.Unsettled, OldestSeconds: int(b.Oldest.Seconds()),
		Paused: b.Paused, Errors: f.errors[b.Consumer], Keys: f.keys[b.Consumer],
	}
	if m, ok := f.oldest[c.Name]; ok {
		c.OldestMessage = &OldestMessage{m.ID, m.Type, m.State}
	}
	if subscribed, known := f.subscribed[c.Name]; known {
		c.Subscribed = &subscribed
	}
	for _, p := range f.pulses {
		if p.Consumer == c.Name && p.LastReply.After(c.LastReply) {
			c.LastReply = p.LastReply
		}
	}
	var drain adminsql.Drain
	if i := slices.IndexFunc(f.drains, func(d adminsql.Drain) bool { return d.Consumer == c.Name }); i >= 0 {
		drain = f.drains[i]
	}
	rate := func(n int) float64 { return math.Round(float64(n)/f.window.Seconds()*100) / 100 }
	c.DrainRate, c.ArrivalRate = rate(drain.Settled), rate(drain.Arrived+b.Arrived)
	if gain := drain.Settled - drain.Arrived - b.Arrived; gain > 0 && c.Pending > 0 {
		c.EmptySeconds = new(int(math.Ceil(float64(c.Pending) / float64(gain) * f.window.Seconds())))
	}
	return c
}
