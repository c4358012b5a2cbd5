package outbox_test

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
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestAMessageCarriesItsCorrelationIDAndBringsBackItsResult(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	heard := make(chan string, 2)
	s.StartSeller(func(ctx context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		heard <- message.CorrelationID(ctx) + " " + m.Payload.Note
		return nil
	})
	out := s.Outbox()
	harness.Must(t, outbox.OnApplied(out, harness.Sale, func(ctx context.Context, _ message.Tx, m outbox.Applied[harness.Order, *harness.Receipt]) error {
		heard <- message.CorrelationID(ctx) + " " + strings.Repeat("+", m.Result.N)
		return nil
	}))
	harness.Start(t, out)

	id := s.Send(out, harness.Sale.New(harness.Order{N: 3, Note: "张伟 <&> \x00"}), outbox.CorrelationID("request-1"))

	s.CheckBooks(1, 0)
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
	s.StartSeller(nil)
	out := s.StartSender()
	slow := harness.Begin(t, s.Sender)
	_, err := out.Send(t.Context(), slow, harness.Consumer, harness.Numbered(1))
	harness.Must(t, err)
	s.Send(out, harness.Numbered(2))
	s.CheckBooks(1, 0)
	// By now the relay's claims start well after the open row's time.
	harness.Await(t, s.Sender, true, `SELECT max(settle_time) < now() - interval '600ms' FROM amends.history`)

	harness.Must(t, slow.Commit())

	s.CheckBooks(2, 0)
}

func TestARolledBackSendGoesNowhere(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	out := s.StartSender()
	tx := harness.Begin(t, s.Sender)
	id, err := out.Send(t.Context(), tx, harness.Consumer, harness.Numbered(1))
	harness.Must(t, errors.Join(err, tx.Rollback()))
	s.Send(out, harness.Numbered(2))

	s.CheckBooks(1, 0)
	if _, err := out.Lookup(t.Context(), harness.Consumer, id); !errors.Is(err, outbox.ErrNotFound) {
		t.Errorf("Lookup gives %v", err)
	}
}

func TestOrdersPlacedBeforeTheConsumerEverStartedAreSold(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.SendMany(s.StartSender(), 50, harness.Numbered)
	s.Net.Await(t, 50, harness.IsFrame)

	s.StartSeller(nil)
	s.Resend()

	s.CheckBooks(50, 0)
}

func TestALostReplyIsGivenAgainWithTheSameResult(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.Net.Lose(func(p harness.Packet) bool { return harness.IsReply(p) && p.Attempt == 1 })
	s.StartSeller(nil)
	s.Resend()

	s.Send(s.StartSender(), harness.Numbered(7))

	s.CheckBooks(1, 0)
	for _, reply := range s.Net.Await(t, 2, harness.IsReply) {
		if reply.Verdict != message.Applied || string(reply.Result) != `{"N":7}` {
			t.Errorf("a reply is %s", reply.Bytes)
		}
	}
}

func TestTheSecondReplicaAppliesWhatTheFirstRollsBack(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour, RetryAfter: time.Hour})
	g := harness.NewGate(t)
	var runs atomic.Int32
	firstFails := func(context.Context, message.Tx, inbox.Message[harness.Order]) error {
		if runs.Add(1) > 1 {
			return nil
		}
		g.Pass()
		return errors.New("disk on fire")
	}
	s.StartSeller(firstFails)
	s.StartSeller(firstFails)
	s.Send(s.StartSender(), harness.Numbered(1))
	harness.Await(t, s.Receiver, 1, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`)

	g.Open()

	s.CheckBooks(1, 0)
	if frames := s.Net.Seen(harness.IsFrame); len(frames) != 1 {
		t.Errorf("it took %d frames", len(frames))
	}
}

func TestMoreSendersDoNotMeanMoreSends(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.StartSeller(nil)
	for range 3 {
		s.StartSender()
		s.Resend()
	}

	s.SendMany(s.Outbox(), 1500, harness.Numbered)

	s.CheckBooks(1500, 0)
	if frames := s.Net.Seen(harness.IsFrame); len(frames) != 1500 {
		t.Errorf("1500 messages took %d frames", len(frames))
	}
}

func TestABacklogDrainsAfterRedisRestarts(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	out := s.StartSender()
	s.Resend()
	s.Redis.Kill()
	s.SendMany(out, 500, harness.Numbered)

	harness.Must(t, s.Redis.Start())

	s.CheckBooks(500, 0)
}

func TestASlowHandlerRunsOnceWhileOthersFlow(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: 100 * time.Millisecond})
	g := harness.NewGate(t)
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.Note == "slow" {
			g.Pass()
		}
		return nil
	}, inbox.Timeout(time.Hour))
	out := s.StartSender()
	s.Resend()
	slow := s.Send(out, harness.Sale.New(harness.Order{Note: "slow"}))
	s.Net.Await(t, 6, func(p harness.Packet) bool { return p.ID == slow })

	s.SendMany(out, 100, harness.Numbered)
	harness.Await(t, s.Sender, 100, `SELECT count(*) FROM amends.history`)
	g.Open()

	s.CheckBooks(101, 0)
	if runs := len(g.Reached); runs != 1 {
		t.Errorf("the slow handler ran %d times", runs)
	}
	harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.history`)
}

func TestFramesThatArriveWhileHandlersBlockAreKept(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.NeverSilent()
	g := harness.NewGate(t)
	s.StartSeller(func(context.Context, message.Tx, inbox.Message[harness.Order]) error {
		g.Pass()
		return nil
	})
	s.SendMany(s.StartSender(), 1000, harness.Numbered)
	s.Net.Await(t, 1000, harness.IsFrame)
	g.Await(t, 4)

	g.Open()

	s.CheckBooks(1000, 0)
}

func TestGarbageOnEitherChannelHarmsNoMessage(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	out := s.StartSender()
	for _, channel := range []string{"amends.shop.send", "amends.shop.success"} {
		for _, garbage := range []string{"", "17", "null", "{}", "\xff\x00", `{"id":7}`, strings.Repeat("[", 2<<20)} {
			s.Net.Repeat(t, harness.Packet{Channel: message.Channel{Name: channel}, Bytes: []byte(garbage)})
		}
	}

	s.SendMany(out, 10, harness.Numbered)

	s.CheckBooks(10, 0)
}

func TestAReplyForAnotherSourceOrConsumerSettlesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.Net.Lose(harness.IsReply)
	s.StartSeller(nil)
	out := s.StartSender()
	first := s.Send(out, harness.Numbered(1))
	reply := s.Net.Await(t, 1, harness.IsReply)[0]
	source := harness.Value[string](t, s.Sender, `SELECT source FROM amends.identity`)
	for from, to := range map[string]string{source: uuid.NewString(), `"shop"`: `"other"`} {
		s.Net.Repeat(t, harness.Packet{Channel: reply.Channel, Bytes: []byte(strings.Replace(string(reply.Bytes), from, to, 1))})
	}

	// Replies are heard in order, so this one's settling comes after those.
	s.Net.Lose(nil)
	s.Send(out, harness.Numbered(2))

	harness.Await(t, s.Sender, true, `SELECT count(*) > 0 FROM amends.history`)
	harness.Expect(t, s.Sender, first.String(), `SELECT message_id FROM amends.outbox`)
}

func TestARefusedSendLeavesTheTransactionUsable(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	out := s.StartSender()
	long := strings.Repeat("é", 128)
	refusals := map[string]outbox.Envelope{
		"undeclared consumer":   {Consumer: "nobody", Message: harness.Numbered(1)},
		"limit is 1048576":      {Consumer: harness.Consumer, Message: harness.Sale.New(harness.Order{Note: strings.Repeat("x", 1<<20)})},
		"consumer: it has 256":  {Consumer: long, Message: harness.Numbered(1)},
		"type: it is empty":     {Consumer: harness.Consumer},
		"not begin with @":      {Consumer: harness.Consumer, Message: message.Message{Type: "@saga"}},
		"listener: it is empty": {Consumer: harness.Consumer, Message: harness.Numbered(1), Options: []outbox.Option{outbox.ReplyTo("", "")}},
		"key: it has 256":       {Consumer: harness.Consumer, Message: harness.Numbered(1), Options: []outbox.Option{outbox.Key(long)}},
		"with no NUL":           {Consumer: harness.Consumer, Message: harness.Numbered(1), Options: []outbox.Option{outbox.CorrelationID("a\x00")}},
		"from 1 to 9999":        {Consumer: harness.Consumer, Message: harness.Numbered(1), Options: []outbox.Option{outbox.Deadline(time.Unix(1<<40, 0))}},
		"unsupported type":      {Consumer: harness.Consumer, Message: message.Message{Type: "T", Payload: t.Name}},
	}

	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		good := outbox.Envelope{Consumer: harness.Consumer, Message: harness.Numbered(0)}
		for want, bad := range refusals {
			for _, envelopes := range [][]outbox.Envelope{{bad}, {good, bad}} {
				if _, err := out.SendMany(t.Context(), tx, envelopes); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %.200v, want an error with %q", err, want)
				}
			}
		}
		_, err := out.Send(t.Context(), tx, harness.Consumer, harness.Sale.New(harness.Order{Note: strings.Repeat("<", 1<<20-17)}))
		return err
	})

	s.CheckBooks(1, 0)
}

func TestSendWorksInATransactionOfAnotherPool(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(nil)
	out := s.StartSender()
	for i := range 2 { // The second is prepared, on the Outbox's own pool.
		s.Send(out, harness.Numbered(i))
		s.CheckBooks(i+1, 0)
	}
	other, err := sql.Open("postgres", s.SenderURL)
	harness.Must(t, err)
	defer other.Close()

	harness.InTx(t, other, func(tx *sql.Tx) error {
		_, err := out.Send(t.Context(), tx, harness.Consumer, harness.Numbered(2))
		return err
	})

	s.CheckBooks(3, 0)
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
	late := message.Define[harness.Order, *harness.Receipt]("Late")
	handle := func(context.Context, message.Tx, inbox.Message[harness.Order]) (*harness.Receipt, error) {
		return &harness.Receipt{}, nil
	}
	in := s.Inbox()
	harness.HandleSales(t, in, nil)
	twiceIn := inbox.Handle(in, harness.Sale, handle)
	harness.Start(t, in)
	out := s.Outbox()
	harness.Must(t, outbox.OnRejected(out, harness.Sale, harness.Restock))
	twiceOut := outbox.OnRejected(out, harness.Sale, harness.Restock)
	harness.Start(t, out)

	for i, err := range []error{
		twiceIn, twiceOut, inbox.Handle(in, late, handle), outbox.OnRejected(out, late, harness.Restock),
		in.Run(t.Context()), out.Run(t.Context()),
	} {
		if err == nil {
			t.Errorf("misuse %d was accepted", i)
		}
	}
}
