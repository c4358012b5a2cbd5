package scenario

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestAMessageCarriesItsCorrelationIDAndBringsBackItsResult(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	heard := make(chan string, 2)
	s.seller(func(ctx context.Context, _ message.Tx, m inbox.Message[order]) error {
		heard <- message.CorrelationID(ctx) + " " + m.Payload.Note
		return nil
	})
	out := s.Outbox()
	harness.Must(t, outbox.OnApplied(out, sale, func(ctx context.Context, _ message.Tx, m outbox.Applied[order, *receipt]) error {
		heard <- message.CorrelationID(ctx) + " " + strings.Repeat("+", m.Result.N)
		return nil
	}))
	harness.Start(t, out)

	id := s.Send(out, sale.New(order{N: 3, Note: "张伟 <&> \x00"}), outbox.CorrelationID("request-1"))

	s.books(1, 0)
	if got := <-heard + "|" + <-heard; got != "request-1 张伟 <&> \x00|request-1 +++" {
		t.Errorf("the handlers heard %q", got)
	}
	status, err := out.Lookup(t.Context(), harness.Consumer, id)
	if err != nil || !status.Settled || status.Verdict != message.Applied || string(status.Result) != `{"N":3}` {
		t.Errorf("Lookup gives %+v, %v", status, err)
	}
}

func TestARowThatCommitsAfterALaterOneIsStillDelivered(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(nil)
	out := s.sender()
	slow := harness.Begin(t, s.Sender)
	_, err := out.Send(t.Context(), slow, harness.Consumer, numbered(1))
	harness.Must(t, err)
	s.Send(out, numbered(2))
	s.books(1, 0)
	// By now the relay's claims start well after the open row's time.
	harness.Await(t, s.Sender, true, `SELECT max(settle_time) < now() - interval '600ms' FROM amends.history`)

	harness.Must(t, slow.Commit())

	s.books(2, 0)
}

func TestARolledBackSendGoesNowhere(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(nil)
	out := s.sender()
	tx := harness.Begin(t, s.Sender)
	id, err := out.Send(t.Context(), tx, harness.Consumer, numbered(1))
	harness.Must(t, errors.Join(err, tx.Rollback()))
	s.Send(out, numbered(2))

	s.books(1, 0)
	if _, err := out.Lookup(t.Context(), harness.Consumer, id); !errors.Is(err, outbox.ErrNotFound) {
		t.Errorf("Lookup gives %v", err)
	}
}

func TestOrdersPlacedBeforeTheConsumerEverStartedAreSold(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.SendMany(s.sender(), 50, numbered)
	s.Net.Await(t, 50, harness.IsFrame)

	s.seller(nil)
	s.Resend()

	s.books(50, 0)
}

func TestALostReplyIsGivenAgainWithTheSameResult(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.Net.Lose(func(p harness.Packet) bool { return harness.IsReply(p) && p.Attempt == 1 })
	s.seller(nil)
	s.Resend()

	s.Send(s.sender(), numbered(7))

	s.books(1, 0)
	for _, reply := range s.Net.Await(t, 2, harness.IsReply) {
		if reply.Verdict != message.Applied || string(reply.Result) != `{"N":7}` {
			t.Errorf("a reply is %s", reply.Bytes)
		}
	}
}

func TestTheSecondReplicaAppliesWhatTheFirstRollsBack(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour, RetryAfter: time.Hour})
	g := newGate(t)
	var runs atomic.Int32
	firstFails := func(context.Context, message.Tx, inbox.Message[order]) error {
		if runs.Add(1) > 1 {
			return nil
		}
		g.pass()
		return errors.New("disk on fire")
	}
	s.seller(firstFails)
	s.seller(firstFails)
	s.Send(s.sender(), numbered(1))
	harness.Await(t, s.Receiver, 1, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`)

	g.open()

	s.books(1, 0)
	if frames := s.Net.Seen(harness.IsFrame); len(frames) != 1 {
		t.Errorf("it took %d frames", len(frames))
	}
}

func TestMoreSendersDoNotMeanMoreSends(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.seller(nil)
	for range 3 {
		s.sender()
		s.Resend()
	}

	s.SendMany(s.Outbox(), 1500, numbered)

	s.books(1500, 0)
	if frames := s.Net.Seen(harness.IsFrame); len(frames) != 1500 {
		t.Errorf("1500 messages took %d frames", len(frames))
	}
}

func TestABacklogDrainsAfterRedisRestarts(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(nil)
	out := s.sender()
	s.Resend()
	s.Redis.Kill()
	s.SendMany(out, 500, numbered)

	harness.Must(t, s.Redis.Start())

	s.books(500, 0)
}

func TestASlowHandlerRunsOnceWhileOthersFlow(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: 100 * time.Millisecond})
	g := newGate(t)
	s.seller(func(_ context.Context, _ message.Tx, m inbox.Message[order]) error {
		if m.Payload.Note == "slow" {
			g.pass()
		}
		return nil
	}, inbox.Timeout(time.Hour))
	out := s.sender()
	s.Resend()
	slow := s.Send(out, sale.New(order{Note: "slow"}))
	s.Net.Await(t, 6, func(p harness.Packet) bool { return p.ID == slow })

	s.SendMany(out, 100, numbered)
	harness.Await(t, s.Sender, 100, `SELECT count(*) FROM amends.history`)
	g.open()

	s.books(101, 0)
	if runs := len(g.reached); runs != 1 {
		t.Errorf("the slow handler ran %d times", runs)
	}
	harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.history`)
}

func TestFramesThatArriveWhileHandlersBlockAreKept(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.neverSilent()
	g := newGate(t)
	s.seller(func(context.Context, message.Tx, inbox.Message[order]) error {
		g.pass()
		return nil
	})
	s.SendMany(s.sender(), 1000, numbered)
	s.Net.Await(t, 1000, harness.IsFrame)
	g.await(t, 4)

	g.open()

	s.books(1000, 0)
}

func TestGarbageOnEitherChannelHarmsNoMessage(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(nil)
	out := s.sender()
	for _, channel := range []string{"amends.shop.send", "amends.shop.success"} {
		for _, garbage := range []string{"", "17", "null", "{}", "\xff\x00", `{"id":7}`, strings.Repeat("[", 2<<20)} {
			s.Net.Repeat(t, harness.Packet{Channel: message.Channel{Name: channel}, Bytes: []byte(garbage)})
		}
	}

	s.SendMany(out, 10, numbered)

	s.books(10, 0)
}

func TestAReplyForAnotherSourceOrConsumerSettlesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.Net.Lose(harness.IsReply)
	s.seller(nil)
	out := s.sender()
	first := s.Send(out, numbered(1))
	reply := s.Net.Await(t, 1, harness.IsReply)[0]
	source := harness.Value[string](t, s.Sender, `SELECT source FROM amends.identity`)
	for from, to := range map[string]string{source: uuid.NewString(), `"shop"`: `"other"`} {
		s.Net.Repeat(t, harness.Packet{Channel: reply.Channel, Bytes: []byte(strings.Replace(string(reply.Bytes), from, to, 1))})
	}

	// Replies are heard in order, so this one's settling comes after those.
	s.Net.Lose(nil)
	s.Send(out, numbered(2))

	harness.Await(t, s.Sender, true, `SELECT count(*) > 0 FROM amends.history`)
	harness.Expect(t, s.Sender, first.String(), `SELECT message_id FROM amends.outbox`)
}

func TestARefusedSendLeavesTheTransactionUsable(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(nil)
	out := s.sender()
	long := strings.Repeat("é", 128)
	refusals := map[string]outbox.Envelope{
		"undeclared consumer":   {Consumer: "nobody", Message: numbered(1)},
		"limit is 1048576":      {Consumer: harness.Consumer, Message: sale.New(order{Note: strings.Repeat("x", 1<<20)})},
		"consumer: it has 256":  {Consumer: long, Message: numbered(1)},
		"type: it is empty":     {Consumer: harness.Consumer},
		"not begin with @":      {Consumer: harness.Consumer, Message: message.Message{Type: "@saga"}},
		"listener: it is empty": {Consumer: harness.Consumer, Message: numbered(1), Options: []outbox.Option{outbox.ReplyTo("", "")}},
		"key: it has 256":       {Consumer: harness.Consumer, Message: numbered(1), Options: []outbox.Option{outbox.Key(long)}},
		"with no NUL":           {Consumer: harness.Consumer, Message: numbered(1), Options: []outbox.Option{outbox.CorrelationID("a\x00")}},
		"from 1 to 9999":        {Consumer: harness.Consumer, Message: numbered(1), Options: []outbox.Option{outbox.Deadline(time.Unix(1<<40, 0))}},
		"unsupported type":      {Consumer: harness.Consumer, Message: message.Message{Type: "T", Payload: t.Name}},
	}

	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		good := outbox.Envelope{Consumer: harness.Consumer, Message: numbered(0)}
		for want, bad := range refusals {
			for _, envelopes := range [][]outbox.Envelope{{bad}, {good, bad}} {
				if _, err := out.SendMany(t.Context(), tx, envelopes); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %.200v, want an error with %q", err, want)
				}
			}
		}
		_, err := out.Send(t.Context(), tx, harness.Consumer, sale.New(order{Note: strings.Repeat("<", 1<<20-17)}))
		return err
	})

	s.books(1, 0)
}

func TestSendWorksInATransactionOfAnotherPool(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.seller(nil)
	out := s.sender()
	for i := range 2 { // The second is prepared, on the Outbox's own pool.
		s.Send(out, numbered(i))
		s.books(i+1, 0)
	}
	other, err := sql.Open("postgres", s.SenderURL)
	harness.Must(t, err)
	defer other.Close()

	harness.InTx(t, other, func(tx *sql.Tx) error {
		_, err := out.Send(t.Context(), tx, harness.Consumer, numbered(2))
		return err
	})

	s.books(3, 0)
}

func TestOnlyATransactionCanSend(t *testing.T) {
	t.Parallel()
	for _, handle := range []any{(*sql.DB)(nil), (*sql.Conn)(nil)} {
		if _, ok := handle.(outbox.Tx); ok {
			t.Errorf("%T would be accepted", handle)
		}
	}
}

func TestRegisteringTwiceOrAfterRunFails(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	late := message.Define[order, *receipt]("Late")
	handle := func(context.Context, message.Tx, inbox.Message[order]) (*receipt, error) { return &receipt{}, nil }
	in := s.Inbox()
	handleSales(t, in, nil)
	twiceIn := inbox.Handle(in, sale, handle)
	harness.Start(t, in)
	out := s.Outbox()
	harness.Must(t, outbox.OnRejected(out, sale, restock))
	twiceOut := outbox.OnRejected(out, sale, restock)
	harness.Start(t, out)

	for i, err := range []error{
		twiceIn, twiceOut, inbox.Handle(in, late, handle), outbox.OnRejected(out, late, restock),
		in.Run(t.Context()), out.Run(t.Context()),
	} {
		if err == nil {
			t.Errorf("misuse %d was accepted", i)
		}
	}
}
