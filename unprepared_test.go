package amends_test

import (
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestInTxPreparesNothingIfToldNotTo(t *testing.T) {
	t.Parallel()
	for unprepared, want := range map[bool]int{false: 1, true: 0} {
		t.Run(fmt.Sprint(unprepared), func(t *testing.T) {
			_, url := testenv.Database(t)
			db, err := amends.OpenPostgres(url)
			harness.Must(t, err)
			defer db.Close()
			harness.Must(t, amends.Migrate(t.Context(), db))
			client := newClient(t, db, amends.Config{Unprepared: unprepared})

			var prepared int
			harness.Must(t, client.InTx(t.Context(), func(tx *sqlx.Tx) error {
				return tx.GetContext(t.Context(), &prepared, `SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE '%generate_series%'`)
			}))
			if prepared != want {
				t.Errorf("%d statements are prepared, want %d", prepared, want)
			}
		})
	}
}
