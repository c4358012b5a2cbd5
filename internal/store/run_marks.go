package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"
)

// A RunMark is a row of amends.run_marks.
type RunMark struct {
	Work        string
	UpdateTime  time.Time
	Process     uuid.NullUUID
	Alone       bool
	Deaths      int
	ReportedTry int
}

// RunMark returns the mark of a piece of work, or an empty one if it has none.
func (tx *Tx) RunMark(ctx context.Context, work string) (RunMark, error) {
	mark, err := one(ctx, tx, func(m *RunMark) []any { return []any{&m.UpdateTime, &m.Process, &m.Alone, &m.Deaths, &m.ReportedTry} },
		`SELECT update_time, process, alone, deaths, reported_try FROM amends.run_marks WHERE work = $1`, work)
	mark.Work = work
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return mark, err
}

// SaveRunMark stores a mark. The commit does not wait for the disk, because a
// mark has to outlive only this process.
func (tx *Tx) SaveRunMark(ctx context.Context, m RunMark) error {
	tx.expendable()
	_, err := tx.exec(ctx, `
		INSERT INTO amends.run_marks (work, process, alone, deaths, reported_try) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (work) DO UPDATE
		SET update_time = excluded.update_time, process = excluded.process, alone = excluded.alone,
		    deaths = excluded.deaths, reported_try = excluded.reported_try`,
		m.Work, m.Process, m.Alone, m.Deaths, m.ReportedTry)
	return err
}

// DeleteRunMark deletes the mark of a piece of work.
func (tx *Tx) DeleteRunMark(ctx context.Context, work string) error {
	tx.expendable()
	_, err := tx.exec(ctx, `DELETE FROM amends.run_marks WHERE work = $1`, work)
	return err
}

// DeleteOldRunMarks deletes the marks that nobody has touched for 30 days. They
// belong to work that was revoked, or that committed just before a crash.
func (tx *Tx) DeleteOldRunMarks(ctx context.Context) error {
	_, err := survey[int](ctx, tx, `
		DELETE FROM amends.run_marks WHERE work IN (
			SELECT work FROM amends.run_marks WHERE update_time < statement_timestamp() - interval '30 days'
			FOR UPDATE SKIP LOCKED)`)
	return err
}
