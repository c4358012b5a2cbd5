// Package admin does from Go what the worker's commands and its console do.
//
// A [Client] works on one service's database:
//
//   - [Client.Status] says what is stuck, why, and what to do about it.
//   - [Client.Messages], [Client.Message], [Client.Sagas] and [Client.Saga] list and show.
//   - [Client.Plan] counts a retry, revoke, resolve or dismiss, and [Plan.Apply] makes it.
//   - [Client.Pause], [Client.Route] and [Client.Pair] change a consumer.
//   - [Client.Trace] follows an id through several services, and [Client.Audit]
//     compares a sender with its consumers.
//
// Every change takes a [Signature], and is recorded in the transaction that makes it.
// [Client.Actions] lists the records.
//
// Results contain users' text, such as keys and errors. Escape it before you show it.
package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
)

// A Client works on one service's database, and only reads those of its peers. It
// is safe for concurrent use.
type Client struct {
	sagas     *saga.Engine
	db        *pg.DB
	peers     []peer
	transport message.Transport
	log       *slog.Logger
	// longTransaction is the age at which an open transaction is a finding.
	longTransaction time.Duration
	jobSchedules    map[string]string
}

type peer struct {
	name string
	db   *pg.DB
}

// A Peer is another service's database, under that service's name as a consumer.
type Peer struct {
	Name string
	DB   *sql.DB
}

// Config holds the optional parts of a Client.
type Config struct {
	// Peers are the databases that Trace and Audit read.
	Peers []Peer
	// Transport lets a status count subscribers, and a repair send.
	Transport message.Transport
	// JobSchedules are those of the jobs "resend" and "purge", where they are known.
	// Without one, a job is overdue after two days.
	JobSchedules map[string]string
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// New returns a Client. It does no I/O.
func New(db *sql.DB, config Config) *Client {
	c := &Client{
		sagas:           saga.New(db, saga.Config{Logger: config.Logger, Unprepared: true}),
		db:              pg.New(db, pg.Options{Unprepared: true}),
		transport:       config.Transport,
		log:             cmp.Or(config.Logger, slog.Default()),
		longTransaction: longTransaction,
		jobSchedules:    config.JobSchedules,
	}
	for _, p := range config.Peers {
		c.peers = append(c.peers, peer{p.Name, pg.New(p.DB, pg.Options{Unprepared: true})})
	}
	return c
}

// A UsageError reports a wrong request, such as a misspelt name or a missing Force.
type UsageError struct {
	// What names the argument at fault, as the worker's command line spells it.
	What string
	Err  error
}

func (e *UsageError) Error() string { return e.What + ": " + e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

func usageError(what, why string) error { return &UsageError{What: what, Err: errors.New(why)} }

func unknownName(what, name string, known []string) error {
	if len(known) == 0 {
		return usageError(what, quote(name)+" is unknown to this database, which has none")
	}
	return usageError(what, quote(name)+" is unknown to this database, which has "+quoteAll(known))
}

// read returns a value from a read-only transaction.
func read[T any](ctx context.Context, db *pg.DB, work func(*pg.Tx) (T, error)) (value T, err error) {
	err = db.View(ctx, func(tx *pg.Tx) (err error) {
		value, err = work(tx)
		return err
	})
	return value, err
}

// orEmpty makes JSON show no items as [], not null.
func orEmpty[T any](items []T) []T {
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
			values = append(values, value)
			seen[value] = true
		}
	}
	return values
}
