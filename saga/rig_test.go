package saga_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type order struct {
	ID   string
	Hold int    `json:",omitempty"`
	Note string `json:",omitempty"`
}

type (
	step = saga.Step[order]
	turn = saga.Turn[order]
)

var (
	reserve = message.Define[order, int]("Reserve")
	release = message.Define[order, message.None]("Release")
	placed  = message.Define[order, message.None]("Placed")
	paid    = message.Define[order, message.None]("Paid")

	quick = saga.Retry{Attempts: 3, After: time.Millisecond}
)

func orderID(o order) string { return o.ID }
func whole(o order) order    { return o }

// A site is a service with sagas, whose work shows in the table deeds.
type site struct {
	t      *testing.T
	db     *sql.DB
	engine *saga.Engine
}

const deedsTable = `CREATE TABLE deeds (position serial, key text, deed text)`

func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, deedsTable)
	return site{t: t, db: db}.replica(saga.Config{})
}

// replica returns the site as another process has it.
func (s site) replica(config saga.Config) site {
	config.Logger = testenv.Logger(s.t)
	s.engine = saga.New(s.db, config)
	return s
}

func (s site) register(definition saga.Definition[order]) *saga.Saga[order] {
	s.t.Helper()
	registered, err := saga.Register(s.t.Context(), s.engine, definition)
	harness.Must(s.t, err)
	return registered
}

// serve registers a definition and runs the engine.
func (s site) serve(definition saga.Definition[order]) *saga.Saga[order] {
	s.t.Helper()
	registered := s.register(definition)
	harness.Start(s.t, s.engine)
	return registered
}

func (s site) start(registered *saga.Saga[order], keys ...string) {
	s.t.Helper()
	harness.InTx(s.t, s.db, func(tx *sql.Tx) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			_, err = registered.Start(s.t.Context(), tx, keys[i], order{ID: keys[i]})
		}
		return err
	})
}

func (s site) deliver(m message.Message) {
	s.t.Helper()
	harness.InTx(s.t, s.db, func(tx *sql.Tx) error { return s.engine.Deliver(s.t.Context(), tx, m) })
}

type request func(e *saga.Engine, ctx context.Context, tx outbox.Tx, name, key, note string) error

// ask makes a request as an operator would, with none of the saga's code.
func (s site) ask(r request, key, note string) error {
	s.t.Helper()
	tx := harness.Begin(s.t, s.db)
	err := r(saga.New(s.db, saga.Config{}), s.t.Context(), tx, "order", key, note)
	harness.Must(s.t, tx.Commit())
	return err
}

func (s site) await(key, what string, is func(saga.Instance) bool) (instance saga.Instance) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%+v", instance)
		}
	}()
	testenv.Eventually(s.t, key+" is "+what, func() bool {
		var err error
		instance, err = s.engine.Lookup(s.t.Context(), "order", key)
		return err == nil && is(instance)
	})
	return instance
}

func (s site) reaches(key string, status saga.Status) saga.Instance {
	s.t.Helper()
	return s.await(key, string(status), func(i saga.Instance) bool { return i.Status == status })
}

// notes waits for a line of the history that holds text.
func (s site) notes(key, text string) saga.Instance {
	s.t.Helper()
	return s.await(key, "noting "+text, func(i saga.Instance) bool { return strings.Contains(story(i.History), text) })
}

func story(entries []saga.Entry) string {
	lines := make([]string, len(entries))
	for i, e := range entries {
		lines[i] = e.String()
	}
	return strings.Join(lines, "\n")
}

const deedsQuery = `SELECT coalesce(string_agg(deed, ' ' ORDER BY position), '') FROM deeds WHERE key = $1`

func (s site) did(key, deeds string) {
	s.t.Helper()
	harness.Expect(s.t, s.db, deeds, deedsQuery, key)
}

func do(ctx context.Context, tx message.Tx, key, deed string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO deeds (key, deed) VALUES ($1, $2)`, key, deed)
	return err
}

// deed is a local action that records itself, and then returns what then does.
func deed(name string, then ...func(context.Context, message.Tx, *order) error) saga.Action[order] {
	return saga.Local(func(ctx context.Context, tx message.Tx, o *order) error {
		if err := do(ctx, tx, o.ID, name); err != nil || len(then) == 0 {
			return err
		}
		return then[0](ctx, tx, o)
	})
}

func undoable(name string) step { return step{Name: name, Do: deed(name), Undo: deed("un" + name)} }

func refuse(context.Context, message.Tx, *order) error { return saga.Reject("no") }

func steps(list ...step) saga.Steps[order] {
	return saga.Steps[order]{Name: "order", Steps: list, Retry: quick}
}

// A pair is a site and a stock service, whose work shows in its own table deeds.
type pair struct {
	site
	*harness.Harness
	out *outbox.Outbox
}

func newPair(t *testing.T, policy outbox.Consumer) pair {
	t.Helper()
	t.Parallel()
	r := harness.New(t, policy)
	harness.Exec(t, r.Sender, deedsTable)
	harness.Exec(t, r.Receiver, deedsTable)
	out := r.Outbox()
	return pair{site{t: t, db: r.Sender}.replica(saga.Config{Outbox: out}), r, out}
}

func (p pair) serve(definition saga.Definition[order]) *saga.Saga[order] {
	p.t.Helper()
	registered := p.site.serve(definition)
	harness.Start(p.t, p.out)
	p.Resend()
	return registered
}

// stock starts the stock service. Each of its handlers ends with what then says.
func (p pair) stock(then func(deed string, m inbox.Message[order]) error) {
	p.t.Helper()
	in := p.Inbox()
	act := func(ctx context.Context, tx message.Tx, deed string, m inbox.Message[order]) error {
		if err := do(ctx, tx, m.Payload.ID, deed); err != nil || then == nil {
			return err
		}
		return then(deed, m)
	}
	harness.Must(p.t, inbox.Handle(in, reserve, func(ctx context.Context, tx message.Tx, m inbox.Message[order]) (int, error) {
		return 7, act(ctx, tx, "reserve", m)
	}))
	harness.Must(p.t, inbox.Handle(in, release, func(ctx context.Context, tx message.Tx, m inbox.Message[order]) (message.None, error) {
		if m.Payload.Hold != 7 {
			return nil, inbox.Reject("unknown hold")
		}
		return nil, act(ctx, tx, "release", m)
	}))
	harness.Start(p.t, in)
}

func (p pair) stockDid(key, deeds string) {
	p.t.Helper()
	harness.Expect(p.t, p.Receiver, deeds, deedsQuery, key)
}

func reserveStep() step {
	return step{
		Name: "reserve",
		Do:   saga.Remote(harness.Consumer, reserve, whole, func(o *order, hold int) { o.Hold = hold }),
		Undo: saga.Remote(harness.Consumer, release, whole, nil),
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\ngot  %v\nwant %v", what, got, want)
	}
}

func mentions(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one that says %q", err, text)
	}
}
