package pg_test

import (
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/testenv"
)

func TestACommitHookIsCalledAfterTheCommitAndNeverAfterARollback(t *testing.T) {
	t.Parallel()
	plain, url := testenv.Database(t)
	own, err := pg.Open(url, "test", time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer own.Close()
	if _, err := plain.ExecContext(t.Context(), `CREATE TABLE notes (pool text)`); err != nil {
		t.Fatal(err)
	}

	for name, db := range map[string]*sql.DB{"own": own, "plain": plain} {
		var visible []int
		for _, outcome := range []error{errors.New("roll back"), nil} {
			hook := &pg.CommitHook{Committed: func() {
				var n int
				if err := plain.QueryRowContext(t.Context(), `SELECT count(*) FROM notes WHERE pool = $1`, name).Scan(&n); err != nil {
					t.Error(err)
				}
				visible = append(visible, n)
			}}
			err := pg.NewPool(db).InTx(t.Context(), "", func(tx *sqlx.Tx) error {
				if _, err := tx.ExecContext(t.Context(), `INSERT INTO notes VALUES ($1)`, hook.Wrap(name)); err != nil {
					return err
				}
				if !hook.Watch(tx) {
					t.Errorf("the %s pool will not report the commit", name)
				}
				return outcome
			})
			if !errors.Is(err, outcome) {
				t.Fatal(err)
			}
		}
		if len(visible) != 1 || visible[0] != 1 {
			t.Errorf("on the %s pool, the hook's calls saw %v rows", name, visible)
		}
	}
}
