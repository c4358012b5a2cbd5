package attempt

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// A runMark is a row of amends.run_marks.
type runMark struct {
	Work        string
	UpdateTime  time.Time
	Process     uuid.NullUUID
	Alone       bool
	Deaths      int
	ReportedTry int
}

// readRunMark returns the mark of a piece of work, or an empty one if it has none.
func readRunMark(ctx context.Context, tx *pg.Tx, work string) (runMark, error) {
	mark, err := pg.One(ctx, tx, func(m *runMark) []any { return []any{&m.UpdateTime, &m.Process, &m.Alone, &m.Deaths, &m.ReportedTry} },
		`SELECT update_time, process, alone, deaths, reported_try FROM amends.run_marks WHERE work = $1`, work)
	mark.Work = work
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return mark, err
}

// saveRunMark stores a mark. The commit does not wait for the disk, because a
// mark has to outlive only this process.
func saveRunMark(ctx context.Context, tx *pg.Tx, m runMark) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.run_marks (work, process, alone, deaths, reported_try) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (work) DO UPDATE
		SET update_time = excluded.update_time, process = excluded.process, alone = excluded.alone,
		    deaths = excluded.deaths, reported_try = excluded.reported_try`,
		m.Work, m.Process, m.Alone, m.Deaths, m.ReportedTry)
	return err
}

// deleteRunMark deletes the mark of a piece of work.
func deleteRunMark(ctx context.Context, tx *pg.Tx, work string) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `DELETE FROM amends.run_marks WHERE work = $1`, work)
	return err
}

// deleteOldRunMarks deletes the marks that nobody has touched for 30 days. They
// belong to work that was revoked, or that committed just before a crash.
func deleteOldRunMarks(ctx context.Context, tx *pg.Tx) error {
	_, err := pg.SelectAll[int](ctx, tx, `
		DELETE FROM amends.run_marks WHERE work IN (
			SELECT work FROM amends.run_marks WHERE update_time < statement_timestamp() - interval '30 days'
			FOR UPDATE SKIP LOCKED)`)
	return err
}
