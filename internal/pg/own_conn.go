package pg

import (
	"context"
	"database/sql/driver"
	"encoding/json"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
)

// An ownConn is a connection of a pool from Open.
type ownConn struct {
	session
	hooks []func()
	// serverKind is serverKindQuery, prepared at its first use.
	serverKind driver.StmtExecContext
}

// ExecContext prepares serverKindQuery when that comes alone, as it does from a [Pool] with
// Prepare set. Planning it takes longer than running it.
func (c *ownConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if query != serverKindQuery {
		return c.session.ExecContext(ctx, query, args)
	}
	if c.serverKind == nil {
		stmt, err := c.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		c.serverKind = stmt.(driver.StmtExecContext)
	}
	result, err := c.serverKind.ExecContext(ctx, args)
	if pq.As(err, pqerror.InvalidSQLStatementName) != nil {
		c.serverKind = nil // Someone ran DISCARD ALL.
	}
	return result, err
}

func (c *ownConn) CheckNamedValue(v *driver.NamedValue) (err error) {
	switch value := v.Value.(type) {
	case *CommitHook:
		c.hooks, value.registered = append(c.hooks, value.Committed), true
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
