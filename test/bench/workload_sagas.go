package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

func init() {
	const size = 2000
	define(&sagaRunners, workload{
		name: "sagas", rank: 50, size: size, goals: map[string]goal{"amends": {rate: 2.5}},
		contestants: []string{"amends", "dbos", "dbos-waiting"},
		about:       "32 callers start sagas of three local steps, each one small write",
	}, runSagas)

	define(&sagaRunners, workload{
		name: "sagas-asleep", rank: 51, size: size, long: true, contestants: []string{"amends"},
		against: "sagas", goals: map[string]goal{"amends": {rate: 0.8}},
		about: "sagas, beside 100,000 that sleep until a timer",
	}, func(ctx context.Context, t *trial, f sagaRunner) error {
		sleeper, ok := f.(interface {
			putToSleep(context.Context, int) error
		})
		if !ok {
			return errors.New("it has no sleeping sagas")
		}
		if err := sleeper.putToSleep(ctx, 100_000*t.size/size); err != nil {
			return err
		}
		return runSagas(ctx, t, f)
	})
}

// A sagaRunner runs sagas in the reserve database, from its opening to the trial's end.
type sagaRunner interface {
	// begin durably starts saga n, whose steps each run recordStep.
	begin(ctx context.Context, n int) error
	// unfinished is a query for the sagas that it has not finished with.
	unfinished() string
}

var sagaRunners registry[sagaRunner]

const (
	sagaSteps  = 3
	stepsTable = `CREATE TABLE steps (id bigserial PRIMARY KEY, saga integer NOT NULL, step integer NOT NULL)`
	recordStep = `INSERT INTO steps (saga, step) VALUES ($1, $2)`
)

func runSagas(ctx context.Context, t *trial, f sagaRunner) error {
	err := t.measure(func() (last time.Time, err error) {
		if err := fromCallers(ctx, t.size, 0, f.begin); err != nil {
			return last, err
		}
		if err := await(ctx, t.reserve, "steps", `SELECT $1 - coalesce(max(id), 0) FROM steps`, sagaSteps*t.size); err != nil {
			return last, err
		}
		if err := await(ctx, t.reserve, "sagas", `SELECT count(*) FROM (`+f.unfinished()+`) unfinished`); err != nil {
			return last, err
		}
		err = t.reserve.QueryRow(ctx, `SELECT max(pg_xact_commit_timestamp(xmin)) FROM steps`).Scan(&last)
		return last, err
	})
	if err != nil {
		return err
	}
	var whole, all int
	err = t.reserve.QueryRow(ctx, `
		SELECT count(*) FILTER (WHERE steps = '{0,1,2}'), count(*)
		FROM (SELECT array_agg(step ORDER BY id) AS steps FROM steps GROUP BY saga) sagas`).Scan(&whole, &all)
	if err == nil && (whole != t.size || all != t.size) {
		err = fmt.Errorf("the audit failed: of %d sagas, %d ran, and %d took each step once and in order", t.size, all, whole)
	}
	return err
}
