package amendspgx_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestAConnectionThatIsCutIsAnOutage(t *testing.T) {
	t.Parallel()
	_, url := testenv.Database(t)
	conn, err := pgconn.Connect(t.Context(), url)
	harness.Must(t, err)
	defer conn.Close(t.Context())

	running := conn.Exec(t.Context(), `SELECT pg_sleep(1)`)
	harness.Must(t, conn.Conn().Close())
	if _, err := running.ReadAll(); !amends.IsOutage(err) {
		t.Errorf("the statement that was running got %v, which is not an outage", err)
	}
	if _, err := conn.Exec(t.Context(), `SELECT`).ReadAll(); !amends.IsOutage(err) {
		t.Errorf("the next statement got %v, which is not an outage", err)
	}
}
