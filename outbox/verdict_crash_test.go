package outbox_test

import (
	"context"
	"database/sql"
	"log"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

// The test binary is also the sender that a verdict kills, when it is started with
// this argument, the form of its handler and its two URLs.
const crashingSender = "crashing-sender"

const fatalVerdict = 20

func init() {
	if len(os.Args) == 5 && os.Args[1] == crashingSender {
		log.Fatal(runCrashingSender(os.Args[2], os.Args[3], os.Args[4]))
	}
}

func runCrashingSender(formName, databaseURL, redisURL string) error {
	db, err := sql.Open("postgres", databaseURL)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(20)
	transport, err := redispub.Open(redisURL)
	if err != nil {
		return err
	}
	out := outbox.New(db, transport, outbox.Config{})
	form := verdictForms[slices.IndexFunc(verdictForms, func(f verdictForm) bool { return f.name == formName })]
	err = form.on(out, func(ctx context.Context, tx message.Tx, n int) error {
		if n == fatalVerdict {
			os.Exit(harness.KilledStatus)
		}
		return noteVerdict(ctx, tx, n)
	})
	if err != nil {
		return err
	}
	return out.Run(context.Background())
}

// superviseSender restarts a crashing sender until stop is called, which returns
// how often it died.
func (s shop) superviseSender(form verdictForm) (stop func() int) {
	ctx, cancel := context.WithCancel(s.t.Context())
	deaths, done := 0, make(chan struct{})
	go func() {
		defer close(done)
		for ; ; deaths++ {
			sender := exec.CommandContext(ctx, os.Args[0], crashingSender, form.name, s.SenderURL, s.Redis.URL())
			sender.Stderr = s.t.Output()
			err := sender.Run()
			if ctx.Err() != nil {
				return
			}
			if sender.ProcessState.ExitCode() != harness.KilledStatus {
				s.t.Errorf("the sender ended with %v", err)
				return
			}
		}
	}()
	stop = func() int {
		cancel()
		<-done
		return deaths
	}
	s.t.Cleanup(func() { stop() })
	return stop
}

func TestAVerdictThatKillsItsProcessBacksOffAndIsNeverDropped(t *testing.T) {
	testenv.Slow(t)
	forEachVerdictForm(t, func(t *testing.T, s shop, form verdictForm) {
		harness.Must(t, s.Outbox().Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, RetryAfter: time.Minute}))
		s.storeVerdicts(form.verdict, 41, harness.Numbered, form.send...)

		stop := s.superviseSender(form)

		harness.Await(t, s.Sender, true, `
			SELECT count(*) = 1 AND bool_and(error LIKE '%killed its process 3 times%' AND due_time > now() + interval '10 minutes')
			FROM amends.outbox`)
		if deaths := stop(); deaths < 3 || deaths > 10 {
			t.Errorf("the sender died %d times", deaths)
		}
		harness.Expect(t, s.Sender, "40 0", `SELECT count(*) || ' ' || sum(failures) FROM amends.history`)

		fixed := s.Outbox()
		harness.Must(t, form.on(fixed, noteVerdict))
		harness.Start(t, fixed)
		// This is what an operator's retry does.
		harness.Exec(t, s.Sender, `UPDATE amends.outbox SET failures = 0, due_time = now(), update_time = now()`)

		s.settledOnce(41)
	})
}
