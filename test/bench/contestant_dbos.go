package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

func init() {
	sagaRunners.add(contestant{
		name: "dbos", role: peer, about: "DBOS Transact, with steps as transactions; a caller goes on once its workflow has started",
	}, func(t *trial) (sagaRunner, error) { return openDBOS(t, false) })
	sagaRunners.add(contestant{
		name: "dbos-waiting", role: peer, about: "the same, but a caller waits for its result, so that 32 run at once",
	}, func(t *trial) (sagaRunner, error) { return openDBOS(t, true) })
}

// dbosRunner has its system tables in the business database, on one pool, which
// lets DBOS record each step in the step's own transaction.
type dbosRunner struct {
	dbos   dbos.Context
	source *dbos.DataSource
	waits  bool
}

func openDBOS(t *trial, waits bool) (sagaRunner, error) {
	pool, errPool := t.pgxPool(reserveDB, callers)
	_, errTable := t.reserve.Exec(t.ctx, stepsTable)
	if err := errors.Join(errPool, errTable); err != nil {
		return nil, err
	}
	ctx, err := dbos.NewContext(context.WithoutCancel(t.ctx), dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: logger})
	if err != nil {
		return nil, err
	}
	t.atEnd(func() { _ = dbos.Shutdown(ctx, 10*time.Second) })
	f := &dbosRunner{dbos: ctx, waits: waits}
	if f.source, err = dbos.NewDataSource(ctx, pool); err != nil {
		return nil, err
	}
	dbos.RegisterWorkflow(ctx, f.workflow)
	return f, dbos.Launch(ctx)
}

func (f *dbosRunner) workflow(ctx dbos.Context, n int) (done bool, err error) {
	for step := 0; step < sagaSteps && err == nil; step++ {
		done, err = dbos.RunAsTransaction(ctx, f.source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
			_, err := tx.Exec(ctx, recordStep, n, step)
			return true, err
		})
	}
	return done, err
}

func (f *dbosRunner) begin(_ context.Context, n int) error {
	handle, err := dbos.RunWorkflow(f.dbos, f.workflow, n, dbos.WithWorkflowID(strconv.Itoa(n)))
	if err == nil && f.waits {
		_, err = handle.GetResult()
	}
	return err
}

func (*dbosRunner) unfinished() string {
	return `SELECT FROM dbos.workflow_status WHERE status <> 'SUCCESS'`
}
