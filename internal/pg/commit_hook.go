package pg

import (
	"context"
	"database/sql/driver"
	"encoding/json"
)

// A CommitHook is a statement's argument that also asks to be told of the commit.
// A pool from [Open] does that. To any other, it is only the argument.
type CommitHook struct {
	// Committed is called after the statement's transaction commits. It must not block.
	Committed func()
	// Registered is set by the statement, if Committed will be called.
	Registered bool

	argument any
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

// An ownConn is a connection of a pool from Open.
type ownConn struct {
	session
	hooks []func()
}

func (c *ownConn) CheckNamedValue(v *driver.NamedValue) (err error) {
	switch value := v.Value.(type) {
	case *CommitHook:
		c.hooks, value.Registered = append(c.hooks, value.Committed), true
		v.Value, err = value.Value()
		return err
	case json.RawMessage:
		// With binary_parameters, lib/pq would send the bytes in a form that jsonb refuses.
		if value != nil {
			v.Value = string(value)
			return nil
		}
	}
	return c.session.CheckNamedValue(v)
}

func (c *ownConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	c.hooks = nil
	tx, err := c.session.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	return hookedTx{tx, c}, nil
}

type hookedTx struct {
	driver.Tx
	conn *ownConn
}

func (tx hookedTx) Commit() error {
	hooks := tx.conn.hooks
	tx.conn.hooks = nil
	if err := tx.Tx.Commit(); err != nil {
		return err
	}
	for _, committed := range hooks {
		committed()
	}
	return nil
}
