package amendspgx

import (
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

var errResultsClosed = errors.New("the results are closed")

// try is read for a call that can fail, and that does on closed results.
func (r *results) try(use func() error) (err error) {
	open, closedWith := r.read(func() { err = use() })
	switch {
	case open:
		return err
	case closedWith != nil:
		return closedWith
	}
	return errResultsClosed
}

// firstRow is the pgx.Row of any pgx.Rows.
type firstRow struct{ rows pgx.Rows }

func (f firstRow) Scan(dest ...any) error {
	_, err := pgx.CollectOneRow(f.rows, func(row pgx.CollectableRow) (struct{}, error) {
		for _, d := range dest {
			if _, borrowed := d.(*pgtype.DriverBytes); borrowed {
				return struct{}{}, errors.New("cannot scan into *pgtype.DriverBytes from QueryRow")
			}
		}
		return struct{}{}, row.Scan(dest...)
	})
	return err
}

// rows are pgx.Rows that touch the connection only while the transaction is the handler's.
type rows struct {
	results *results
	// rows is nil if the statement was refused.
	rows pgx.Rows
	// inBatch means that results are the whole batch's, and stay open after these rows.
	inBatch bool
}

func (r *rows) closeRows() error {
	r.rows.Close()
	return r.rows.Err()
}

// inspect is for what pgx also answers on closed rows, without using the connection.
func (r *rows) inspect(use func()) {
	if r.rows != nil {
		r.results.transaction.mu.Lock()
		defer r.results.transaction.mu.Unlock()
		use()
	}
}

func (r *rows) Close() {
	if !r.inBatch {
		_ = r.results.close()
	} else if r.rows != nil {
		_, _ = r.results.read(r.rows.Close)
	}
}

func (r *rows) Err() (err error) {
	r.inspect(func() { err = r.rows.Err() })
	if err == nil {
		_, err = r.results.read(func() {})
	}
	return err
}

func (r *rows) Next() (more bool) {
	_, _ = r.results.read(func() { more = r.rows.Next() })
	if !more {
		r.Close()
	}
	return more
}

func (r *rows) Scan(dest ...any) error {
	err := r.results.try(func() error { return r.rows.Scan(dest...) })
	if err != nil {
		r.Close() // As pgx does.
	}
	return err
}

func (r *rows) Values() (values []any, err error) {
	err = r.results.try(func() (err error) {
		values, err = r.rows.Values()
		return err
	})
	return values, err
}

func (r *rows) RawValues() (values [][]byte) {
	_, _ = r.results.read(func() { values = r.rows.RawValues() })
	return values
}

func (r *rows) CommandTag() (tag pgconn.CommandTag) {
	r.inspect(func() { tag = r.rows.CommandTag() })
	return tag
}

func (r *rows) FieldDescriptions() (fields []pgconn.FieldDescription) {
	r.inspect(func() { fields = r.rows.FieldDescriptions() })
	return fields
}

func (r *rows) Conn() (conn *pgx.Conn) {
	r.inspect(func() { conn = r.rows.Conn() })
	return conn
}

func (r *rows) TypeMap() (types *pgtype.Map) {
	r.inspect(func() { types = r.rows.TypeMap() })
	return types
}

// batchResults are to pgx.BatchResults what rows are to pgx.Rows.
type batchResults struct {
	results *results
	batch   pgx.BatchResults
}

func (b *batchResults) Exec() (tag pgconn.CommandTag, err error) {
	err = b.results.try(func() (err error) {
		tag, err = b.batch.Exec()
		return err
	})
	return tag, err
}

func (b *batchResults) Query() (pgx.Rows, error) {
	r := &rows{results: b.results, inBatch: true}
	err := b.results.try(func() (err error) {
		r.rows, err = b.batch.Query()
		return err
	})
	if r.rows == nil {
		r.results = &results{err: err}
	}
	return r, err
}

func (b *batchResults) QueryRow() pgx.Row {
	rows, _ := b.Query() // Scan returns the error.
	return firstRow{rows}
}

// Tx is nil, as a batch inside a transaction cannot begin one.
func (*batchResults) Tx() pgx.Tx { return nil }

func (b *batchResults) Close() error { return b.results.close() }
