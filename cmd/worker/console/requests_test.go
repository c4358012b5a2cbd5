package console_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestRetryIsNotOfferedWhileAnEarlierRequestWaits(t *testing.T) {
	s := newSite(t)
	s.startSagas(1)
	harness.Exec(t, s.db, `UPDATE amends.sagas SET status = 'stuck'`)
	const instance, button = "name=check+out&key=order-0", "Retry</button>"
	s.get("/saga?"+instance).is(http.StatusOK, button)

	s.post("/change/saga?verb=retry&"+instance, nil).is(http.StatusOK)

	if strings.Contains(s.get("/saga?"+instance).is(http.StatusOK, "waits for a process").body, button) {
		t.Error("the page offers a second retry")
	}
	s.get("/change/saga?verb=skip&"+instance).is(http.StatusOK, "Nothing to skip")
}

func TestSkipIsOfferedOnlyIfTheMachineCouldGoOn(t *testing.T) {
	s := newSite(t)
	engine := saga.New(s.db, saga.Config{Logger: testenv.Logger(t)})
	refuse := func(context.Context, *saga.Turn[order]) error { return saga.GiveUp(errors.New("out of paper")) }
	done := saga.State[order]{Name: "done", Status: saga.Completed}
	for name, first := range map[string]saga.State[order]{
		"timed":   {Name: "printing", Enter: refuse, On: []saga.Transition[order]{saga.OnTimeout[order](time.Hour, nil).To("done")}},
		"untimed": {Name: "printing", Enter: refuse, Next: []string{"done"}},
	} {
		machine, err := saga.Register(t.Context(), engine, saga.Machine[order]{Name: name, States: []saga.State[order]{first, done}})
		harness.Must(t, err)
		harness.InTx(t, s.db, func(tx *sql.Tx) error {
			_, err := machine.Start(t.Context(), tx, "k", order{})
			return err
		})
	}
	harness.Start(t, engine)
	harness.Await(t, s.db, 2, `SELECT count(*) FROM amends.sagas WHERE status = 'stuck'`)

	s.get("/saga?name=timed&key=k").is(http.StatusOK, "Skip…")
	s.get("/change/saga?verb=skip&name=timed&key=k").is(http.StatusOK, "Skip this task?")

	if strings.Contains(s.get("/saga?name=untimed&key=k").is(http.StatusOK, "Retry</button>").body, "Skip…") {
		t.Error("the page offers a skip that the engine refuses")
	}
	s.get("/change/saga?verb=skip&name=untimed&key=k").is(http.StatusOK, "Nothing to skip")
}

func TestASagasPageHasEveryActionOnIt(t *testing.T) {
	s := newSite(t)
	s.startSagas(1)
	harness.Exec(t, s.db, `
		INSERT INTO amends.actions (operator, verb, kind, subject)
		SELECT 'ops', 'retry', 'saga', '''check out'' order-0' FROM generate_series(1, 150)`)

	if got := len(s.get("/saga?name=check+out&key=order-0").is(http.StatusOK).find(`<b>(retry)</b>`)); got != 150 {
		t.Errorf("it shows %d of 150 actions", got)
	}
}
