package payouts

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

// overlap commits first only once second is waiting for it.
func (w *world) overlap(first, second func(message.Tx) error) {
	w.Helper()
	done := make(chan error, 1)
	w.inTx(func(tx message.Tx) error {
		harness.Must(w, first(tx))
		go func() { done <- w.service.inTx(w.Context(), second) }()
		harness.Await(w, w.db, 1, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
		return nil
	})
	harness.Must(w, <-done)
}

func TestRequestsThatOverlapEachOtherOrTheSealTakeTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1", "--late", "supplement")
	type work = func(message.Tx) error
	batch := func(n int) string { return fmt.Sprintf("B1.M1.EUR.%s.%d", futureDay, n) }
	seal := func(n int) work {
		return func(tx message.Tx) error { return w.service.closeBatch(t.Context(), tx, batch(n)) }
	}
	pay := func(id string, want status, n int) work {
		p := w.parse(order(id))
		return func(tx message.Tx) error {
			r, err := w.service.pay(t.Context(), tx, p, origin{})
			w.expect(fields{"id": id, "status": string(r.Status), "batch": r.Batch}, "status", string(want), "batch", batch(n))
			return err
		}
	}
	cancel := func(id string, want status) work {
		return func(tx message.Tx) error {
			a, err := w.service.cancel(t.Context(), tx, cancellation{id: id, sequence: 1}, origin{})
			w.expect(fields{"id": id, "status": string(a.Status)}, "status", string(want))
			return err
		}
	}

	w.overlap(pay("a", accepted, 1), pay("b", accepted, 1)) // Both would start the batch.
	w.overlap(pay("c", accepted, 1), pay("c", accepted, 1))
	w.overlap(pay("d", accepted, 1), cancel("d", cancelled))
	w.overlap(cancel("e", remembered), pay("e", cancelled, 1))
	w.overlap(pay("f", accepted, 1), seal(1))
	w.take(order("g"))
	w.take(order("h"))
	w.overlap(cancel("g", cancelled), seal(2))
	w.take(order("i"))
	w.overlap(seal(3), pay("j", accepted, 4))
	w.overlap(seal(4), cancel("j", tooLate))
	for i, ids := range [][]string{{"a", "b", "c", "f"}, {"h"}, {"i"}, {"j"}} {
		w.export(batch(i+1), nil)
		w.uploadOne(ids...)
	}
}

func TestIntakeWaitsNeitherForTheSagaNorForOtherPayments(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	w.take(order("a"))
	w.inTx(func(tx message.Tx) error {
		_, err := tx.ExecContext(t.Context(), `SELECT FROM amends.sagas FOR UPDATE`)
		harness.Must(t, err)
		_, err = w.service.pay(t.Context(), tx, w.parse(order("b")), origin{})
		w.take(order("c")) // Were it to wait, the server would end tx for being idle.
		return err
	})
	harness.Expect(t, w.db, 3, `SELECT count(*) FROM payout_payment`)
}

// A promise is what a client was told about one payment.
type promise struct{ paid, cancel fields }

// insist repeats a request until it has an answer, as a client should.
func insist(ctx context.Context, address, path string, body []byte) fields {
	for {
		answer, err := call(address, "POST", path, body)
		if err == nil && answer["http"] != "503" || !loop.Sleep(ctx, 20*time.Millisecond) {
			return answer
		}
	}
}

// race pays from three clients, and cancels two payments in three, one of them at
// the same moment. It goes on until stop is called.
func (w *world) race(name string) (stop func() []promise) {
	var (
		clients  sync.WaitGroup
		mu       sync.Mutex
		promises []promise
	)
	address := w.server.Listen
	ctx, cancel := context.WithCancel(w.Context())
	for client := range 3 {
		clients.Go(func() {
			for i := 0; loop.Sleep(ctx, 10*time.Millisecond); i++ {
				var p promise
				var rival sync.WaitGroup
				id := fmt.Sprintf("%s-%d-%d", name, client, i)
				withdraw := func() { p.cancel = insist(w.Context(), address, "/payments/"+id+"/cancel", nil) }
				if i%3 == 1 {
					rival.Go(withdraw)
				}
				p.paid = insist(w.Context(), address, "/payments", order(id, "merchant", name).json())
				if rival.Wait(); i%3 == 2 {
					withdraw()
				}
				mu.Lock()
				promises = append(promises, p)
				mu.Unlock()
			}
		})
	}
	return func() []promise {
		cancel()
		clients.Wait()
		return promises
	}
}

// dueSoon starts the future day's batch with one payment, and with a timer that
// is about to fire.
func (w *world) dueSoon(merchant string) (batch string) {
	w.inTx(func(tx message.Tx) error {
		a, now, err := loadAccount(w.Context(), tx, "B1", merchant)
		harness.Must(w, err)
		cutoff := a.calendar.Cutoff(futureDay)
		a.grace = now.Add(300 * time.Millisecond).Sub(cutoff)
		b, err := w.service.lockOrCreateBatch(w.Context(), tx, a, slot{futureDay, 1, cutoff})
		harness.Must(w, err)
		batch = b.ID
		_, err = w.service.pay(w.Context(), tx, w.parse(order(merchant, "merchant", merchant)), origin{})
		return err
	})
	return batch
}

func TestAKillAtEachStepLeavesEveryPaymentInOneFileOrCancelled(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	for i, fatal := range milestones {
		merchant := string(fatal)
		w.account(merchant, "--late", []string{"supplement", "next-day"}[i%2])
		harness.Must(t, w.start(fatal).WaitReady(t.Context()))
		batch := w.dueSoon(merchant)
		stop := w.race(merchant)
		testenv.Eventually(t, "the server dies when "+merchant, func() bool { return !w.server.Running() })
		w.expectIn(fmt.Sprint(w.server.Wait(t.Context())), "killed")
		w.uploads = nil
		w.upload()

		w.serve()
		w.await(batch, exported)
		promises := append(stop(), promise{paid: w.pay(order(merchant, "merchant", merchant))})
		for _, p := range promises {
			w.close(p.paid["batch"])
		}
		harness.Await(t, w.db, 0, `SELECT count(*) FROM amends.sagas WHERE status <> 'completed'`)
		w.upload()
		w.expectEmptyFolder()
		w.expectKept(promises)
		w.server.Kill()
	}
}

// expectKept checks every answer against the files.
func (w *world) expectKept(promises []promise) {
	w.Helper()
	paid := map[string][]upload{}
	for _, u := range w.uploads {
		for _, c := range u.Block.Credits {
			paid[c.ID] = append(paid[c.ID], u)
		}
	}
	for _, p := range promises {
		id := w.expect(p.paid, "http", "202")["id"]
		files := paid[id]
		delete(paid, id)
		if p.cancel != nil && p.cancel["status"] != "too_late" {
			w.expect(p.cancel, "http", "200")
			w.expect(w.get(id), "status", "cancelled")
			w.expect(fields{"id": id, "files": fmt.Sprint(len(files))}, "files", "0")
			continue
		}
		if len(files) != 1 {
			w.Fatalf("%v is in %d files", p, len(files))
		}
		w.expect(p.paid, "status", "accepted", "business_date", files[0].Block.Date)
		w.expect(w.get(id), "status", "exported", "batch", p.paid["batch"], "file", files[0].name)
		if p.cancel != nil {
			w.expect(p.cancel, "msg_id", files[0].Header.MsgID)
		}
	}
	if len(paid) > 0 {
		w.Errorf("%d payments went out that nobody was promised", len(paid))
	}
}
