package saga

import (
	"context"
	"sync"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// longestCheckInterval is how often, at the least, a leased instance looks for its mail, and for
// room to make a call or to run a local step.
const longestCheckInterval = time.Second

// A lease is one process's hold on an instance while it makes calls. The calls of parallel
// branches share it, and store their results one at a time.
type lease struct {
	changed loop.Signal

	mu sync.Mutex
	// row is the instance at the turn that holds the lease.
	row sagasql.Saga
	// calling holds the names of the tasks whose results the instance still waits for.
	calling map[string]bool
	others  otherBranches
	moved   time.Time
}

// otherBranches is what the branches that are not in a call wait for.
type otherBranches struct {
	// due is by this process's clock. It is zero if they wait for no time.
	due       time.Time
	awaitMail bool
}

// follow takes in a committed move. With nil, another process has taken the instance
// over. The caller holds l.mu, or has not shared l yet.
func (l *lease) follow(m *move) {
	defer l.changed.Wake()
	l.calling, l.others, l.moved = map[string]bool{}, otherBranches{}, time.Now()
	if m == nil || !m.keepsLease() {
		return
	}
	l.row = *m.row
	l.row.Turn, l.row.Mail = sagasql.NextTurn(m.row.Turn), m.row.Mail-len(m.read)
	for _, t := range m.instance.Tasks {
		if t.Calling {
			l.calling[t.Name] = true
		}
	}
	if len(l.calling) < len(m.instance.Tasks) {
		l.others = otherBranchesOf(m)
	}
}

func otherBranchesOf(m *move) otherBranches {
	switch now := time.Now(); {
	case m.mayHaveMoreMail():
		return otherBranches{due: now}
	case m.effects.Starved || m.localLeft:
		return otherBranches{due: now.Add(longestCheckInterval), awaitMail: len(m.instance.Commands) > 0}
	case m.effects.Due.IsZero():
		return otherBranches{awaitMail: true}
	default:
		return otherBranches{due: now.Add(m.effects.Due.Sub(m.now)), awaitMail: true}
	}
}

// holdsAny reports whether the instance still waits for any call.
func (l *lease) holdsAny() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.calling) > 0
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
