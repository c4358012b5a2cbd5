package payouts

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

// Once its draft is recorded, an export only reads before it hands the file over.
// What it reads could be a commit that the standby never got.
func TestNoFileIsHandedOverWhileTheSynchronousStandbyIsAway(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	primary := testenv.Postgres(t)
	db, err := sql.Open("postgres", primary.URL("postgres"))
	harness.Must(t, err)
	defer db.Close()
	harness.Must(t, schema.Migrate(t.Context(), db))
	w := worldOn(t, db, primary.URL("postgres"))
	standby := testenv.Standby(t, primary)
	harness.Must(t, primary.SetSynchronous(t.Context(), true))
	w.account("M1")
	batch := w.sealedBatch("a")

	var gone atomic.Bool
	stopped, result := make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := w.tryExport(context.WithoutCancel(t.Context()), batch, map[milestone]func(){
			recorded:   func() { stopped <- standby.Stop() },
			handedOver: func() { gone.Store(true) },
		})
		result <- err
	}()
	select {
	case err := <-stopped:
		harness.Must(t, err)
	case err := <-result:
		t.Fatalf("the export ended without waiting for the standby: %v", err)
	}
	harness.Await(t, db, true, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')`)
	if gone.Load() {
		t.Error("the file was handed over without the standby")
	}
	harness.Must(t, standby.Start())
	harness.Must(t, <-result)
	w.uploadOne("a")
}
