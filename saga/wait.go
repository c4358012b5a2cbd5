package saga

import (
	"context"
	"errors"
	"fmt"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
)

// ErrStuck is wrapped by a [Saga.Wait] for an instance that waits for an operator.
var ErrStuck = errors.New("the saga is stuck")

// Wait returns an instance's summary and data once it is completed or compensated.
// Call it after the transaction that started the instance has committed.
//
// The error wraps [ErrNotFound], the error of ctx, or [ErrStuck], which comes with
// the summary. Giving up cancels nothing. Wait works in any process on the database,
// whether or not it runs the engine, and all the waits of one Engine share one poll.
func (s *Saga[D]) Wait(ctx context.Context, key string) (Summary, D, error) {
	var data D
	summary, encoded, err := s.engine.wait(ctx, sagasql.SagaKey{Name: s.version.Name, Key: key})
	if err == nil {
		err = wire.Unmarshal("saga's data", encoded, &data)
	}
	if err != nil {
		err = fmt.Errorf("wait for saga %q for %.255q: %w", s.version.Name, key, err)
	}
	return summary, data, err
}

func (e *Engine) wait(ctx context.Context, key sagasql.SagaKey) (summary Summary, data []byte, err error) {
	if err := wire.CheckName("key", key.Key); err != nil {
		return Summary{}, nil, err
	}
	row, err := e.waiters.Wait(ctx, key, func(row sagasql.SagaRow) bool { return Status(row.Status).endsWait() })
	if err != nil {
		return Summary{}, nil, err
	}
	summary, _ = summarize(&row)
	if summary.Status == Stuck {
		return summary, nil, ErrStuck
	}
	return summary, row.Data, nil
}

func (s Status) endsWait() bool { return s.Finished() || s == Stuck }

// readStarted reads the instances that are waited for.
func (e *Engine) readStarted(ctx context.Context, keys []sagasql.SagaKey) (map[sagasql.SagaKey]sagasql.SagaRow, error) {
	rows, err := pg.Get(ctx, e.db, func(tx *pg.Tx) ([]sagasql.SagaRow, error) { return sagasql.FindStarted(ctx, tx, keys) })
	byKey := make(map[sagasql.SagaKey]sagasql.SagaRow, len(rows))
	for _, row := range rows {
		byKey[sagasql.SagaKey{Name: row.Name, Key: row.Key}] = row
	}
	return byKey, err
}
