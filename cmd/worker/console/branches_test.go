package console_test

import (
	"context"
	"database/sql"
	"net/http"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestASagasPageMarksItsParallelBranches(t *testing.T) {
	s := newSite(t)
	engine := saga.New(s.db, saga.Config{Logger: testenv.Logger(t)})
	branch := func(name string) saga.Step[order] {
		return saga.Step[order]{Name: name, Do: saga.Local(nothing), Undo: saga.Local(nothing)}
	}
	trip, err := saga.Register(t.Context(), engine, saga.Steps[order]{Name: "trip", Steps: []saga.Step[order]{
		{Name: "book", Parallel: []saga.Step[order]{branch("hotel"), branch("car")}},
		{Name: "pay", Do: saga.Local(func(context.Context, message.Tx, *order) error { return saga.Reject("no funds") })},
	}})
	harness.Must(t, err)
	harness.Start(t, engine)
	harness.InTx(t, s.db, func(tx *sql.Tx) error {
		_, err := trip.Start(t.Context(), tx, "t-1", order{})
		return err
	})
	harness.Await(t, s.db, "compensated", `SELECT status FROM amends.sagas`)

	s.get("/saga?name=trip&key=t-1").is(http.StatusOK,
		">book: done<", ">hotel: done<", ">car: done<", ">pay: failed<", ">undo book: done<", ">undo hotel: done<", ">undo car: done<")
}
