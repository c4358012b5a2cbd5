// Package amendspgx runs Amends on a pgxpool.Pool, with a pgx.Tx on both sides.
//
// Make the client on [OpenDB]. Pass your own pgx.Tx to Send and the like through
// [Wrap]. In a handler, [Tx] returns the handler's transaction as a pgx.Tx.
//
// It is the only package of Amends that imports pgx.
package amendspgx

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// OpenDB returns a *sql.DB that borrows each connection from pool, and keeps none.
// It needs no tuning: the pool's size and query mode apply. Closing it leaves pool open.
func OpenDB(pool *pgxpool.Pool) *sql.DB {
	return sql.OpenDB(connector{stdlib.GetPoolConnector(pool), pool})
}

// Wrap returns tx in the form that Send, Publish, Revoke and a saga's Start take.
// You still commit tx or roll it back.
func Wrap(tx pgx.Tx) outbox.Tx { return callerTx{tx} }

// Tx returns a handler's transaction as a pgx.Tx. The client must be on a database
// from [OpenDB], or else every statement fails with an error that says so.
//
// The engine ends the transaction, so Commit and Rollback only return an error.
// Begin makes a savepoint, which you do commit or roll back. Once the handler has
// returned or timed out, statements fail with [pgx.ErrTxClosed].
//
// The engine cannot see statements that go through Conn or LargeObjects. Return their
// errors, and do not use either after the handler's context has ended.
func Tx(tx message.Tx) pgx.Tx {
	l := &loan{observer: noObserver{}}
	if tx == nil {
		l.refusal = errNoDatabase
	} else if _, err := tx.ExecContext(context.Background(), "", loanRequest{l}); err != nil {
		l.refusal = fmt.Errorf("get the handler's pgx transaction: %w", err)
	}
	if l.refusal != nil {
		return &handlerTx{loan: l}
	}
	return &handlerTx{loan: l, tx: l.transaction.tx}
}
