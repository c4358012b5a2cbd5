package pg

import (
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
)

func open(t *testing.T, url string, options ...Option) *sql.DB {
	t.Helper()
	db, err := Open(url, "test", time.Minute, options...)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func TestStatementsArePreparedOnTheServerUnlessThatIsSwitchedOff(t *testing.T) {
	t.Parallel()
	_, url := testenv.Database(t)
	for _, c := range []struct {
		options []Option
		want    int
	}{{nil, 1}, {[]Option{Prepare(true)}, 1}, {[]Option{Prepare(false)}, 0}} {
		stmt, err := open(t, url, c.options...).Prepare(`SELECT count(*) + $1 FROM pg_prepared_statements`)
		must(t, err)
		var got int
		must(t, stmt.QueryRow(0).Scan(&got))
		if got != c.want {
			t.Errorf("the server has %d prepared statements, want %d", got, c.want)
		}
	}
}

func TestClientsOfAPoolerEachRunTheirOwnSQL(t *testing.T) {
	t.Parallel()
	testenv.Topology(t)
	_, direct := testenv.Database(t)
	for _, setting := range []string{"", "ignore_startup_parameters = " + marker} {
		url := testenv.PgBouncer(t, direct, "default_pool_size = 2", setting)
		var clients sync.WaitGroup
		for client := range 8 {
			db := open(t, url)
			query := fmt.Sprintf(`SELECT %d + $1`, 1000*client)
			stmt, err := db.Prepare(query)
			must(t, err)
			clients.Go(func() {
				for i := range 100 {
					for _, row := range []func() *sql.Row{
						func() *sql.Row { return stmt.QueryRow(i) },
						func() *sql.Row { return db.QueryRow(query, i) },
					} {
						var got int
						if err := row().Scan(&got); err != nil || got != 1000*client+i {
							t.Errorf("%s with %d gave %d, %v", query, i, got, err)
							return
						}
					}
				}
			})
		}
		clients.Wait()
	}
}

func TestAFullPoolerIsAnOutage(t *testing.T) {
	t.Parallel()
	testenv.Topology(t)
	_, direct := testenv.Database(t)
	url := testenv.PgBouncer(t, direct, "max_client_conn = 1")
	first, second := open(t, url, Prepare(false)), open(t, url)
	must(t, first.PingContext(t.Context()))

	if err := second.PingContext(t.Context()); !errors.Is(err, ErrUnreachable) {
		t.Errorf("a full pooler gives %v, which a program would not wait out", err)
	}
	first.SetMaxIdleConns(0)
	testenv.Eventually(t, "room in the pooler", func() bool { return second.PingContext(t.Context()) == nil })
}
