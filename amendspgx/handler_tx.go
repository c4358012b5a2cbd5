package amendspgx

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errEngineEnds = errors.New("a handler cannot end its transaction: return nil to commit, or an error to roll back")

// handlerTx is the pgx.Tx that a handler gets.
type handlerTx struct {
	loan *loan
	// tx is nil if the loan was refused.
	tx        pgx.Tx
	savepoint bool
}

func (h *handlerTx) Begin(ctx context.Context) (pgx.Tx, error) {
	nested := &handlerTx{loan: h.loan, savepoint: true}
	err := h.loan.run(ctx, func(ctx context.Context) (err error) {
		nested.tx, err = h.tx.Begin(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return nested, nil
}

func (h *handlerTx) Commit(ctx context.Context) error   { return h.end(ctx, pgx.Tx.Commit) }
func (h *handlerTx) Rollback(ctx context.Context) error { return h.end(ctx, pgx.Tx.Rollback) }

func (h *handlerTx) end(ctx context.Context, end func(pgx.Tx, context.Context) error) error {
	if !h.savepoint {
		return errEngineEnds
	}
	var closed error
	err := h.loan.run(ctx, func(ctx context.Context) error {
		err := end(h.tx, ctx)
		if errors.Is(err, pgx.ErrTxClosed) {
			// A deferred Rollback after Commit is usual, and is no failed statement.
			closed, err = err, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return closed
}

func (h *handlerTx) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = h.loan.run(ctx, func(ctx context.Context) (err error) {
		tag, err = h.tx.Exec(ctx, sql, args...)
		return err
	})
	return tag, err
}

func (h *handlerTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (n int64, err error) {
	err = h.loan.run(ctx, func(ctx context.Context) (err error) {
		n, err = h.tx.CopyFrom(ctx, table, columns, source)
		return err
	})
	return n, err
}

func (h *handlerTx) Prepare(ctx context.Context, name, sql string) (description *pgconn.StatementDescription, err error) {
	err = h.loan.run(ctx, func(ctx context.Context) (err error) {
		description, err = h.tx.Prepare(ctx, name, sql)
		return err
	})
	return description, err
}

func (h *handlerTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	r := new(rows)
	var failed error
	r.results = h.loan.open(ctx, func(ctx context.Context) func() error {
		r.rows, failed = h.tx.Query(ctx, sql, args...)
		return r.closeRows
	})
	if failed != nil || r.rows == nil {
		return r, r.results.close()
	}
	return r, nil
}

func (h *handlerTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	rows, _ := h.Query(ctx, sql, args...) // Scan returns the error.
	return firstRow{rows}
}

func (h *handlerTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	b := new(batchResults)
	b.results = h.loan.open(ctx, func(ctx context.Context) func() error {
		b.batch = h.tx.SendBatch(ctx, batch)
		return b.batch.Close
	})
	return b
}

// LargeObjects panics if the loan was refused, as it cannot return the error.
func (h *handlerTx) LargeObjects() pgx.LargeObjects {
	if h.tx == nil {
		panic(h.loan.refusal)
	}
	return h.tx.LargeObjects()
}

func (h *handlerTx) Conn() *pgx.Conn {
	if h.tx == nil {
		return nil
	}
	return h.tx.Conn()
}
