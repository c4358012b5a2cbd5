package admin

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/amends/amends/admin/internal/adminsql"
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
	// redisTimeout bounds what a Redis that is away adds to a status.
	redisTimeout = 2 * time.Second
)

// facts are what a Status is made from.
type facts struct {
	now             time.Time
	declared        []outboxsql.Consumer
	backlogs        []adminsql.Backlog
	oldest          map[string]*OldestMessage
	window          time.Duration
	drains          []adminsql.Drain
	flows           []adminsql.FlowHealth
	errors          map[string][]CommonError
	keys            map[string][]BlockingKey
	tallies         []sagasql.SagaTally
	jobs            []JobStatus
	schedules       []Schedule
	retentions      map[string]time.Duration
	overdue         []string
	transactions    []adminsql.OpenTransaction
	vacuumHolds     []adminsql.VacuumHold
	missingHandlers []outboxsql.MissingHandler
	handlers        []outboxsql.AppliedHandler
	unrouted        []Unrouted
	sources         []Source
	identity        identitysql.Identity
	conflicts       identitysql.IdentityConflicts
	apps            []adminsql.AppFinding

	subscribed   map[string]bool
	redisErr     error
	writeProblem *writeProblem
}

// Status reads the whole outbox, so ask for it at most every second or two.
func (c *Client) Status(ctx context.Context) (Status, error) {
	var f facts
	err := c.db.View(ctx, func(tx *pg.Tx) error {
		if err := f.readMessages(ctx, tx); err != nil {
			return err
		}
		if err := f.readIdentity(ctx, tx); err != nil {
			return err
		}
		return f.readRest(ctx, tx, c)
	})
	if err == nil {
		f.writeProblem, err = findWriteProblem(ctx, c.db)
	}
	if err != nil {
		return Status{}, fmt.Errorf("read the status: %w", err)
	}
	f.subscribed, f.redisErr = c.subscribed(ctx, f.declared)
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
	f.oldest = map[string]*OldestMessage{}
	for _, b := range f.backlogs {
		found, err := pg.Collect(ctx, tx, func(m *OldestMessage) []any { return []any{&m.ID, &m.Type, &m.State} },
			adminsql.OldestMessage, b.Consumer, b.OldestTime)
		if err != nil {
			return err
		}
		for _, m := range found {
			f.oldest[b.Consumer] = &m
		}
	}
	if f.flows, err = adminsql.ListFlowHealth(ctx, tx); err != nil {
		return err
	}
	return f.readCauses(ctx, tx)
}

func (f *facts) readRest(ctx context.Context, tx *pg.Tx, c *Client) (err error) {
	if f.declared, err = outboxsql.Consumers(ctx, tx); err != nil {
		return err
	}
	if f.jobs, err = readJobs(ctx, tx, c.jobSchedules); err != nil {
		return err
	}
	if f.schedules, err = readSchedules(ctx, tx); err != nil {
		return err
	}
	if f.retentions, err = jobsql.Retentions(ctx, tx); err != nil {
		return err
	}
	if f.overdue, err = outboxsql.Neglected(ctx, tx, resendOverdueAfter); err != nil {
		return err
	}
	sourceFields := func(s *Source) []any {
		return []any{&s.Consumer, &s.Source, pg.Finite(&s.Oldest), pg.Finite(&s.Horizon)}
	}
	if f.sources, err = pg.Collect(ctx, tx, sourceFields, adminsql.ListSources); err != nil {
		return err
	}
	if f.tallies, err = sagasql.SagaTallies(ctx, tx); err != nil {
		return err
	}
	if f.handlers, err = outboxsql.AppliedHandlers(ctx, tx); err != nil {
		return err
	}
	if f.unrouted, err = pg.SelectAll[Unrouted](ctx, tx, adminsql.CountUnrouted); err != nil {
		return err
	}
	if f.apps, err = adminsql.AppFindings(ctx, tx, findingsPerKind); err != nil {
		return err
	}
	if f.missingHandlers, err = outboxsql.MissingHandlers(ctx, tx); err != nil {
		return err
	}
	if f.vacuumHolds, err = adminsql.VacuumHolds(ctx, tx, c.longTransaction); err != nil {
		return err
	}
	f.transactions, err = adminsql.OpenTransactions(ctx, tx, c.longTransaction)
	return err
}

// A counter is a transport that can tell who listens.
type counter interface {
	Subscribers(context.Context, message.Channel) (int, error)
}

func (c *Client) subscribed(ctx context.Context, consumers []outboxsql.Consumer) (map[string]bool, error) {
	transport, ok := c.transport.(counter)
	if !ok {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	subscribed := map[string]bool{}
	for _, consumer := range consumers {
		if consumer.Mode == message.Local {
			continue
		}
		n, err := transport.Subscribers(ctx, message.Channel{Name: consumer.SendChannel, Mode: consumer.Mode, Group: consumer.Name})
		if err == nil && n == 0 && consumer.Mode == message.Streams {
			n, err = transport.Subscribers(ctx, message.Channel{Name: consumer.SendChannel, Mode: consumer.Mode, Group: identity.OwnGroup(consumer.Name, consumer.Paired)})
		}
		if err != nil {
			return subscribed, err
		}
		subscribed[consumer.Name] = n > 0
	}
	return subscribed, nil
}

func (f *facts) status() Status {
	s := Status{Time: f.now.UTC(), Consumers: []ConsumerStatus{}, Unrouted: f.unrouted, Sources: f.sources}
	for _, h := range f.handlers {
		s.AppliedHandlers = append(s.AppliedHandlers, AppliedHandler(h))
	}
	for _, b := range f.backlogs {
		s.Consumers = append(s.Consumers, f.consumer(b))
	}
	s.Sagas = sagaStatuses(f.tallies, s.Time)
	s.Jobs = f.jobs
	s.Schedules = f.schedules
	s.Findings = f.diagnose(s)
	return s
}

func (f *facts) consumer(b adminsql.Backlog) ConsumerStatus {
	c := consumerCounts(b)
	c.OldestMessage = f.oldest[c.Name]
	c.Errors = f.errors[c.Name]
	c.Keys = f.keys[c.Name]
	if subscribed, known := f.subscribed[c.Name]; known {
		c.Subscribed = &subscribed
	}
	for _, p := range f.flows {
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
	moving := b.Ready
	if moving > 0 && b.Blockers == 0 {
		moving += b.Parked
	}
	silentTypes, _ := f.silence(c.Name)
	stopped := c.Paused || c.Subscribed != nil && !*c.Subscribed || len(silentTypes) > 0
	if gain := drain.Settled - drain.Arrived - b.Arrived; gain > 0 && moving > 0 && !stopped {
		c.EmptySeconds = new(int(math.Ceil(float64(moving) / float64(gain) * f.window.Seconds())))
	}
	return c
}

func sagaStatuses(tallies []sagasql.SagaTally, now time.Time) []SagaStatus {
	all := []SagaStatus{}
	for _, t := range tallies {
		all = append(all, SagaStatus{
			Name: t.Name, Version: t.Version, Running: t.Running, Compensating: t.Compensating, Stuck: t.Stuck,
			Served: t.Unserved < stallAfter, LastServed: now.Add(-t.Unserved),
		})
	}
	return all
}
