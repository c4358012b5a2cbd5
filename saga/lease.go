package saga

import (
	"context"
	"sync"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// A lease is one process's hold on an instance while it makes calls. The calls of parallel
// branches share it, and store their results one at a time.
type lease struct {
	mu sync.Mutex
	// row is the instance at the turn that holds the lease.
	row sagasql.Saga
	// calling holds the names of the tasks whose results the instance still waits for.
	calling map[string]bool
}

// follow takes in a committed move. The caller holds l.mu, or has not shared l yet.
func (l *lease) follow(m *move) {
	l.row, l.calling = *m.row, map[string]bool{}
	l.row.Turn = sagasql.NextTurn(l.row.Turn)
	for _, t := range m.instance.Tasks {
		l.calling[t.Name] = t.Calling && m.keepsLease()
	}
}

// holds reports whether the instance still waits for a task's call.
func (l *lease) holds(task string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calling[task]
}

// renew extends the lease, and reports whether it still covers a task's call.
func (l *lease) renew(ctx context.Context, e *Engine, task string) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.calling[task] {
		return false, nil
	}
	return pg.Get(ctx, e.db, func(tx *pg.Tx) (bool, error) {
		return sagasql.RenewLease(ctx, tx, l.row.ID, l.row.Turn, e.config.Lease)
	})
}
