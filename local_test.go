package amends_test

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// localShop is a service with no Redis, in the sender's database of a harness.
type localShop struct {
	*harness.Harness
	t *testing.T
}

func newLocalShop(t *testing.T) localShop {
	s := harness.NewShop(t, outbox.Consumer{})
	harness.Exec(t, s.Sender, harness.SalesTable+`; UPDATE amends.consumers SET paired_with = NULL`)
	return localShop{s.Harness, t}
}

func (s localShop) client(transport message.Transport) *amends.Client {
	s.t.Helper()
	client, err := amends.New(s.Sender, amends.Config{Name: harness.Consumer, Transport: transport, Logger: testenv.Logger(s.t)})
	harness.Must(s.t, err)
	harness.Must(s.t, outbox.OnRejected(client.Outbox, harness.Sale, harness.Restock))
	return client
}

func (s localShop) send(client *amends.Client, count int, build func(int) message.Message) {
	s.t.Helper()
	harness.Must(s.t, client.InTx(s.t.Context(), func(tx *sqlx.Tx) error {
		for i := range count {
			if _, err := client.Send(s.t.Context(), tx, harness.Consumer, build(i)); err != nil {
				return err
			}
		}
		return nil
	}))
}

func TestReplicasWithNoRedisShareTheWorkAndARedisRelaySkipsIt(t *testing.T) {
	t.Parallel()
	s := newLocalShop(t)
	gate := harness.NewGate(t)
	var ran [2]atomic.Int32
	var client *amends.Client
	for i := range ran {
		client = s.client(nil)
		harness.HandleSales(t, client.Inbox, func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
			ran[i].Add(1)
			gate.Pass()
			if m.Payload.N%10 == 0 {
				return inbox.Reject("round number")
			}
			return nil
		}, inbox.Concurrency(3))
		harness.Start(t, client)
	}
	harness.Start(t, s.Outbox())

	s.send(client, 50, harness.Numbered)
	testenv.Eventually(t, "both replicas are at work", func() bool { return ran[0].Load() == 3 && ran[1].Load() == 3 })
	gate.Open()

	s.Drained()
	harness.Expect(t, s.Sender, "45 45 5 local", `
		SELECT concat_ws(' ', count(*), count(DISTINCT n), (SELECT count(*) FROM restocks), (SELECT transport FROM amends.consumers)) FROM sales`)
	if frames := s.Net.Seen(harness.IsFrame); len(frames) > 0 {
		t.Errorf("%d frames went to Redis", len(frames))
	}
}

func TestAReplicaWithNoRedisClaimsOnlyTheTypesThatItHandles(t *testing.T) {
	t.Parallel()
	s := newLocalShop(t)
	refund := message.Define[int, message.None]("Refund")
	old := s.client(nil)
	harness.HandleSales(t, old.Inbox, nil)
	harness.Must(t, outbox.OnRejected(old.Outbox, refund, func(context.Context, message.Tx, outbox.Rejected[int]) error { return nil }))
	harness.Start(t, old)

	s.send(old, 3, refund.New)
	s.send(old, 3, harness.Numbered)
	harness.Await(t, s.Sender, 3, `SELECT count(*) FROM amends.history`)
	harness.Expect(t, s.Sender, 0, `SELECT sum(attempt) FROM amends.outbox`)

	// A revoke needs no handler.
	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		id := harness.Value[uuid.UUID](t, s.Sender, `SELECT message_id FROM amends.outbox WHERE payload::text = '0'`)
		return old.Revoke(t.Context(), tx, id)
	})
	harness.Await(t, s.Sender, 1, `SELECT count(*) FROM amends.history WHERE verdict = 'rejected'`)

	deployed := s.client(nil)
	harness.Must(t, inbox.Handle(deployed.Inbox, refund, func(context.Context, message.Tx, inbox.Message[int]) (message.None, error) {
		return nil, nil
	}))
	harness.Start(t, deployed)
	s.Drained()
}

func TestAServiceWithNoRedisFinishesWhatAStoppedReplicaHeldAndCanMoveToRedis(t *testing.T) {
	t.Parallel()
	s := newLocalShop(t)
	first := s.client(nil)
	harness.HandleSales(t, first.Inbox, nil)
	harness.Start(t, first)()
	s.send(first, 5, harness.Numbered)
	harness.Exec(t, s.Sender, `UPDATE amends.outbox SET attempt = 1, send_time = now()`)

	stop := harness.Start(t, first)
	s.Drained()
	stop()

	s.send(first, 5, harness.Numbered)
	withRedis := s.client(s.Net)
	harness.HandleSales(t, withRedis.Inbox, nil)
	harness.Start(t, withRedis)
	s.Drained()
	harness.Expect(t, s.Sender, "10 pubsub", `SELECT count(*) || ' ' || (SELECT transport FROM amends.consumers) FROM sales`)
}

func TestAServiceWithNoTransportCannotRunWithAnotherConsumer(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	client, err := amends.New(db, amends.Config{Name: "shop", Consumers: []outbox.Consumer{{Name: "mail"}}})
	harness.Must(t, err)

	if err := client.Run(t.Context()); err == nil || !strings.Contains(err.Error(), `"mail"`) {
		t.Errorf("Run gives %v", err)
	}
}
