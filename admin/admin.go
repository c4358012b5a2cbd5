// Package admin is what an operator asks of a service's database and does to it:
// the status, traces, audits, and recorded changes to messages and sagas. The
// worker's commands and the console both show its results.
//
// The text in a result is users' own, and is not escaped for any medium.
package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
)

// A Client works on one service's database, and only reads those of its peers. It
// is safe for concurrent use.
type Client struct {
	// Sagas lists, looks up and draws sagas. Change one with [Desk.ChangeSaga].
	Sagas *saga.Engine

	db        *pg.DB
	peers     []peer
	transport message.Transport
	log       *slog.Logger
	// long is the age at which a transaction is a finding.
	long time.Duration
}

type peer struct {
	name string
	db   *pg.DB
}

// Config is what a Desk can do without.
type Config struct {
	Peers []cli.Peer
	// Transport lets a status count subscribers, and a repair send.
	Transport message.Transport
	Logger    *slog.Logger
}

// New returns a Desk. It does no I/O.
func New(db *sql.DB, config Config) *Client {
	d := &Client{
		Sagas:     saga.New(db, saga.Config{Logger: config.Logger, Unprepared: true}),
		db:        pg.New(db, pg.Options{Unprepared: true}),
		transport: config.Transport,
		log:       cmp.Or(config.Logger, slog.Default()),
		long:      longTransaction,
	}
	for _, p := range config.Peers {
		d.peers = append(d.peers, peer{p.Name, pg.New(p.DB, pg.Options{Unprepared: true})})
	}
	return d
}

// For returns the Desk of a command's environment. It does no I/O.
func For(env *cli.Env) *Client {
	transport, _ := env.Transport() // Nil where Redis is not set.
	return New(env.DB, Config{Peers: env.Peers, Transport: transport, Logger: env.Log})
}

// A Signature says who made a change, and why.
type Signature struct{ Operator, Reason string }

// misuse marks a request that is wrong whatever the database holds.
func misuse(what, why string) error { return &cli.UsageError{What: what, Err: errors.New(why)} }

// view runs a transaction in which the server refuses writes.
func view(ctx context.Context, db *pg.DB, work func(*pg.Tx) error) error {
	return db.View(ctx, work)
}

// read is view for work that returns a value.
func read[T any](ctx context.Context, db *pg.DB, work func(*pg.Tx) (T, error)) (value T, err error) {
	err = view(ctx, db, func(tx *pg.Tx) (err error) {
		value, err = work(tx)
		return err
	})
	return value, err
}

// OrEmpty makes JSON show no items as [], not null.
func OrEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// distinct returns the values that a field has, other than zero, in the order met.
func distinct[T any, V comparable](items []T, field func(T) V) []V {
	values, seen := []V{}, map[V]bool{*new(V): true}
	for _, item := range items {
		if value := field(item); !seen[value] {
			values, seen[value] = append(values, value), true
		}
	}
	return values
}
