package payouts

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/internal/rig"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
)

// Once its draft is recorded, an export only reads before it hands the file over.
// What it reads could be a commit that the standby never got.
func TestNoFileIsHandedOverWhileTheSynchronousStandbyIsAway(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	primary := testenv.Postgres(t)
	db, err := sql.Open("postgres", primary.URL("postgres"))
	rig.Must(t, err)
	defer db.Close()
	rig.Must(t, schema.Migrate(t.Context(), db))
	w := worldOn(t, db, primary.URL("postgres"))
	standby := testenv.Standby(t, primary)
	rig.Must(t, primary.SetSynchronous(t.Context(), true))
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
		rig.Must(t, err)
	case err := <-result:
		t.Fatalf("the export ended without waiting for the standby: %v", err)
	}
	rig.Await(t, db, true, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')`)
	if gone.Load() {
		t.Error("the file was handed over without the standby")
	}
	rig.Must(t, standby.Start())
	rig.Must(t, <-result)
	w.uploadOne("a")
}
