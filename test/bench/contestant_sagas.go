package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
)

func init() {
	sagaRunners.add(contestant{name: "amends", about: "a transaction to start each saga"}, openSagas)
}

// amendsSagas is package saga with no setting changed.
type amendsSagas struct {
	trial         *trial
	client        *amends.Client
	busy, sleeper *saga.Saga[int]
}

func openSagas(t *trial) (sagaRunner, error) {
	db, err := t.sqlPool(reserveDB, callers)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(t.ctx, stepsTable); err != nil {
		return nil, err
	}
	record, errPrepare := db.PrepareContext(t.ctx, recordStep)
	busy := saga.Steps[int]{Name: "busy"}
	for step := range sagaSteps {
		busy.Steps = append(busy.Steps, saga.Step[int]{
			Name: "step " + strconv.Itoa(step),
			Do: saga.Local(func(ctx context.Context, tx message.Tx, n *int) error {
				_, err := tx.StmtContext(ctx, record).ExecContext(ctx, *n, step)
				return err
			}),
		})
	}
	sleeper := saga.Machine[int]{Name: "sleeper", States: []saga.State[int]{
		{Name: "asleep", On: []saga.Transition[int]{saga.OnTimeout[int](24*time.Hour, nil).To("awake")}},
		{Name: "awake", Status: saga.Completed},
	}}

	client, err := t.newClient(db, amends.Config{})
	if err != nil {
		return nil, err
	}
	a, engine := &amendsSagas{trial: t, client: client}, client.Sagas
	var errBusy, errSleeper error
	a.busy, errBusy = saga.Register(t.ctx, engine, busy)
	a.sleeper, errSleeper = saga.Register(t.ctx, engine, sleeper)
	return a, errors.Join(errPrepare, errBusy, errSleeper, t.startAndAwait(client.Run, engine.Ready))
}

func (a *amendsSagas) begin(ctx context.Context, n int) error {
	return a.client.InTx(ctx, func(tx *sqlx.Tx) error {
		_, err := a.busy.Start(ctx, tx, strconv.Itoa(n), n)
		return err
	})
}

// putToSleep lets the engine put one saga to sleep, and copies its row.
func (a *amendsSagas) putToSleep(ctx context.Context, count int) error {
	err := a.client.InTx(ctx, func(tx *sqlx.Tx) error {
		_, err := a.sleeper.Start(ctx, tx, "0", 0)
		return err
	})
	if err == nil {
		err = await(ctx, a.trial.reserve, "the sleeper", `SELECT count(*) FROM amends.sagas WHERE state IS NULL`)
	}
	if err == nil {
		_, err = a.trial.reserve.Exec(ctx, `
			INSERT INTO amends.sagas (name, key, version, turn, status, state, correlation_id, data, progress, due_time)
			SELECT name, n, version, turn, status, state, correlation_id, data, progress, due_time
			FROM amends.sagas, generate_series(1, $1 - 1) n`, count)
	}
	return err
}

func (*amendsSagas) unfinished() string {
	return `SELECT FROM amends.sagas WHERE name = 'busy' AND due_time IS NOT NULL`
}
