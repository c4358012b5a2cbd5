package main

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// An operator runs the worker's command lines on a database, with no Redis.
type operator struct {
	t        *testing.T
	db       *sql.DB
	url      string
	peers    []cli.Peer
	terminal terminal
}

func newOperator(t *testing.T) operator {
	t.Helper()
	db, url := harness.Database(t)
	d := operator{t: t, db: db, url: url}
	d.prints("consumers add shop", "amends.shop.send")
	return d
}

func (d operator) run(line string) (string, error) {
	parsed, err := kong.Must(&commands{terminal: d.terminal}).Parse(strings.Fields(line))
	if err != nil {
		return "", err
	}
	var stdout strings.Builder
	parsed.BindTo(d.t.Context(), (*context.Context)(nil))
	err = parsed.Run(&cli.Env{DB: d.db, Peers: d.peers, Stdout: &stdout, Log: testenv.Logger(d.t)})
	return strings.Join(strings.Fields(stdout.String()), " "), err
}

// prints checks that a command succeeds and prints these, spacing aside.
func (d operator) prints(line string, wants ...string) {
	d.t.Helper()
	got, err := d.run(line)
	for _, want := range wants {
		if err != nil || !strings.Contains(got, want) {
			d.t.Errorf("worker %s: want %q, got %v: %s", line, want, err, got)
		}
	}
}

func (d operator) fails(line, cause string) {
	d.t.Helper()
	if got, err := d.run(line); err == nil || !strings.Contains(err.Error(), cause) {
		d.t.Errorf("worker %s: want an error about %q, got %v: %s", line, cause, err, got)
	}
}

// put adds a message with these column values, and returns its id. A running
// relay never sees it without them.
func (d operator) put(set string) (id string) {
	d.t.Helper()
	harness.InTx(d.t, d.db, func(tx *sql.Tx) error {
		err := tx.QueryRowContext(d.t.Context(), `
			INSERT INTO amends.outbox (consumer, type, payload) VALUES ('shop', 'Sale', '{"N":1}') RETURNING message_id`).Scan(&id)
		if err == nil {
			_, err = tx.ExecContext(d.t.Context(), `UPDATE amends.outbox SET `+set+` WHERE message_id = $1`, id)
		}
		return err
	})
	return id
}
