package pg

import (
	"database/sql/driver"
	"sync"

	"github.com/jmoiron/sqlx"
)

// A CommitHook is a statement's argument that also asks to be told of the commit.
// A pool from [Open] does that, and so does [Pool.InTx]. Otherwise it is only the argument.
type CommitHook struct {
	// Committed is called after the statement's transaction commits. It must not block.
	Committed func()

	registered bool
	argument   any
}

// Wrap returns the hook as a stand-in for one of a statement's arguments.
func (h *CommitHook) Wrap(argument any) *CommitHook {
	h.argument = argument
	return h
}

// Value implements driver.Valuer.
func (h *CommitHook) Value() (driver.Value, error) {
	return driver.DefaultParameterConverter.ConvertValue(h.argument)
}

// watchedTxs has the hooks of each transaction that [Pool.InTx] is running on a pool
// that is not from Open. Its keys are *sqlx.Tx, and its values *hookList.
var watchedTxs sync.Map

type hookList struct {
	mu    sync.Mutex
	hooks []func()
}

// Watch reports whether Committed will be called when tx commits. Call it after the statement.
func (h *CommitHook) Watch(tx CallerTx) bool {
	sqlxTx, ok := tx.(*sqlx.Tx)
	if h.registered || !ok {
		return h.registered
	}
	found, ok := watchedTxs.Load(sqlxTx)
	if ok {
		list := found.(*hookList)
		list.mu.Lock()
		defer list.mu.Unlock()
		list.hooks = append(list.hooks, h.Committed)
	}
	return ok
}
