package observe

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

const (
	// scrapeTimeout is how long a scrape waits for a new reading.
	scrapeTimeout = time.Second
	// A reading is reused for reuseRatio times as long as it took. That bounds the
	// load on the database, however large the tables and however frequent the scrapes.
	reuseRatio         = 50
	minReuse, maxReuse = time.Second, time.Minute
)

// Gauges are the series that are read from the database. It is read only for a
// scrape, and by Run, so that a scrape can give up on it and use the last reading.
type Gauges struct {
	client  *admin.Client
	repeats *logutil.Repeats
	wanted  loop.Signal

	mu     sync.Mutex
	latest reading
	// next is closed when the next reading is in, or has failed. It is nil while
	// a scrape should not wait for one.
	next chan struct{}
}

type reading struct {
	time   time.Time
	counts admin.Gauges
}

// Gauges adds the series about db, and two that tell whether ready and delivering return nil.
func (t Telemetry) Gauges(db *sql.DB, ready, delivering func() error) (*Gauges, error) {
	g := &Gauges{client: admin.New(db, admin.Config{Logger: t.log}), repeats: logutil.NewRepeats(t.log), wanted: loop.NewSignal(), latest: reading{time: time.Now()}}
	return g, g.register(t.Meters.Meter("github.com/amends/amends/cmd"), ready, delivering)
}

// Run reads the database when a scrape asks, until ctx ends.
func (g *Gauges) Run(ctx context.Context) error {
	for {
		next := make(chan struct{})
		g.mu.Lock()
		g.next = next
		g.mu.Unlock()
		select {
		case <-g.wanted:
		case <-ctx.Done():
			return nil
		}

		reuse := minReuse
		r, err := g.read(ctx)
		g.mu.Lock()
		g.next = nil
		if err == nil {
			g.latest = r
			reuse = min(max(reuseRatio*time.Since(r.time), minReuse), maxReuse)
		}
		select {
		case <-g.wanted: // From a scrape that has waited for this very reading.
		default:
		}
		g.mu.Unlock()
		close(next)
		if err != nil && ctx.Err() == nil && !pg.Transient(err) {
			g.repeats.Warn("cannot read the gauges of /metrics", "error", err)
		}
		loop.Sleep(ctx, reuse)
	}
}

func (g *Gauges) read(ctx context.Context) (r reading, err error) {
	r.time = time.Now()
	r.counts, err = g.client.Gauges(ctx)
	return r, err
}

// current returns a new reading if one is due and comes soon, and else the last.
func (g *Gauges) current() reading {
	g.mu.Lock()
	next := g.next
	if next != nil {
		g.wanted.Wake()
	}
	g.mu.Unlock()
	if next != nil {
		select {
		case <-next:
		case <-time.After(scrapeTimeout):
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.latest
}

func (g *Gauges) register(meter metric.Meter, ready, delivering func() error) error {
	var (
		all  []metric.Observable
		errs []error
	)
	gauge := func(name, unit, help string) metric.Float64Observable {
		instrument, err := meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(help))
		all = append(all, instrument)
		errs = append(errs, err)
		return instrument
	}
	var (
		isReady      = gauge("amends.ready", "", "1 while /readyz answers 200.")
		isDelivering = gauge("amends.delivering", "", "1 while the process reaches both PostgreSQL and Redis.")
		age          = gauge("amends.gauges.age", "s", "Age of the gauges that are read from the database.")
		backlog      = gauge("amends.backlog", "", "Messages that wait for a verdict, the dead and the delayed aside.")
		delayed      = gauge("amends.delayed", "", "Messages that are not due for their first send.")
		dead         = gauge("amends.dead", "", "Messages that wait for an operator.")
		unsettled    = gauge("amends.unsettled", "", "Verdicts that wait for their handlers.")
		oldest       = gauge("amends.oldest.age", "s", "Age of the oldest message in the outbox, not counting any delay.")
		paused       = gauge("amends.paused", "", "1 while the consumer is paused.")
		sagas        = gauge("amends.sagas", "", "Unfinished instances.")
		findings     = gauge("amends.app.findings", "", "What an application needs a person for, such as held payout batches.")
	)
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		r := g.current()
		o.ObserveFloat64(isReady, oneIf(ready() == nil))
		o.ObserveFloat64(isDelivering, oneIf(delivering() == nil))
		o.ObserveFloat64(age, time.Since(r.time).Seconds())
		for _, b := range r.counts.Consumers {
			consumer := metric.WithAttributes(attribute.String("consumer", b.Name))
			o.ObserveFloat64(backlog, float64(b.Pending), consumer)
			o.ObserveFloat64(delayed, float64(b.Delayed), consumer)
			o.ObserveFloat64(dead, float64(b.Dead), consumer)
			o.ObserveFloat64(unsettled, float64(b.Unsettled), consumer)
			o.ObserveFloat64(oldest, float64(b.OldestSeconds), consumer)
			o.ObserveFloat64(paused, oneIf(b.Paused), consumer)
		}
		for s, n := range sumOverVersions(r.counts.Sagas) {
			o.ObserveFloat64(sagas, float64(n), metric.WithAttributes(attribute.String("saga", s.name), attribute.String("status", s.status)))
		}
		for _, f := range r.counts.Findings {
			o.ObserveFloat64(findings, float64(f.Count), metric.WithAttributes(attribute.String("app", f.App), attribute.String("kind", f.Kind)))
		}
		return nil
	}, all...)
	return errors.Join(append(errs, err)...)
}

type sagaStatus struct{ name, status string }

func sumOverVersions(versions []admin.SagaStatus) map[sagaStatus]int {
	sums := map[sagaStatus]int{}
	for _, t := range versions {
		sums[sagaStatus{t.Name, "running"}] += t.Running
		sums[sagaStatus{t.Name, "compensating"}] += t.Compensating
		sums[sagaStatus{t.Name, "stuck"}] += t.Stuck
	}
	return sums
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
