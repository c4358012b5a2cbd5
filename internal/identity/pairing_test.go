package identity_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestOfTwoDatabasesAtFirstContactOnlyOneAppliesAnything(t *testing.T) {
	t.Parallel()
	t.Run("greeted", func(t *testing.T) { testFirstContact(t, func(*site) {}) })
	t.Run("by frames", func(t *testing.T) { testFirstContact(t, func(s *site) { s.useACL(ownChannels) }) })
}

func testFirstContact(t *testing.T, prepare func(*site)) {
	inBothModes(t, func(t *testing.T, s *site) {
		prepare(s)
		winner, loser := s.Receiver, s.otherConsumer()
		s.consumer(winner).await(nil)
		s.consumer(loser).await(nil)
		s.send(s.Sender, 40)
		s.sender(s.Sender)
		s.sender(s.Sender)
		s.Resend() // On a stream, the loser can take a read with it as it leaves the group.
		s.Drained()

		if harness.Value[string](t, s.Sender, pairedWith) != identityOf(t, winner).String() {
			winner, loser = loser, winner
		}
		harness.Expect(t, winner, 40, countSales)
		harness.Expect(t, loser, 0, countInbox)
	})
}

func TestPairingByFramesNeedsNoResendAndCostsNoAttempt(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.useACL(ownChannels)
		s.trade()
		harness.Expect(t, s.Sender, identityOf(t, s.Receiver).String(), pairedWith)
		harness.Expect(t, s.Receiver, 1, `SELECT attempt FROM sales`)
	})
}

func TestAnotherDatabaseGivesNoVerdictEvenOnARevoke(t *testing.T) {
	testenv.Slow(t)
	inBothModes(t, func(t *testing.T, s *site) {
		sender, consumer := s.trade()
		consumer.stop()
		db := s.otherConsumer()
		other := s.consumer(db).await(nil)
		s.send(s.Sender, 5)
		s.send(s.Sender, 5, outbox.Deadline(time.Now().Add(-time.Hour)))
		s.Net.Await(t, 1, func(p harness.Packet) bool { return p.Revoked })

		other.awaitLog("their sender is paired with another database")
		sender.awaitLog("another database answers as a consumer")
		harness.Await(t, db, identityOf(t, s.Receiver), `SELECT refused_recipient FROM amends.identity`)
		harness.Await(t, s.Sender, identityOf(t, db), `SELECT other_identity FROM amends.consumers`)

		s.consumer(s.Receiver)
		s.Resend()
		s.Drained()
		harness.Expect(t, s.Receiver, 6, countSales)
		harness.Expect(t, s.Receiver, 11, countInbox)
		harness.Expect(t, db, 0, countInbox)
	})
}

func TestAnotherDatabaseStopsTakingAStreamsFrames(t *testing.T) {
	t.Parallel()
	s := newSite(t, message.Streams)
	s.trade()
	db := s.otherConsumer()
	s.consumer(db).await(nil)
	// With no resend job, each frame has to reach the paired database the first time.
	for range 20 {
		s.send(s.Sender, 1)
		s.Drained()
	}
	harness.Await(t, db, true, `SELECT refused_time IS NOT NULL FROM amends.identity`)
	harness.Expect(t, s.Receiver, 21, countSales)
	harness.Expect(t, db, 0, countInbox)
}

// answerAll is a consumer in another language. Its replies have the extra fields.
func (s *site) answerAll(extra func() string) {
	frames := message.Channel{Name: wire.SendChannel(harness.Consumer), Mode: s.mode, Group: harness.Consumer}
	replies := message.Channel{Name: wire.ReplyChannel(harness.Consumer), Mode: s.mode}
	ready := make(chan struct{})
	harness.Start(s.t, runFunc(func(ctx context.Context) error {
		return s.Net.Subscribe(ctx, frames, message.Listener{Ready: func() { close(ready) }, Frame: func(frame []byte) {
			var f struct{ ID, Source string }
			if err := json.Unmarshal(frame, &f); err != nil {
				s.t.Errorf("the consumer is sent %s: %v", frame, err)
			}
			reply := fmt.Appendf(nil, `{"id":%q,"source":%q,"consumer":%q,"attempt":1,"verdict":"applied"%s}`, f.ID, f.Source, harness.Consumer, extra())
			_ = s.Net.Publish(ctx, replies, [][]byte{reply}) // It fails only as the test ends.
		}})
	}))
	<-ready
}

func TestAConsumerWithNoIdentityIsServedPairedOrNot(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.answerAll(func() string { return "" })
		s.sender(s.Sender).await(nil)
		s.send(s.Sender, 10)
		s.Drained()
		harness.Expect(t, s.Sender, "", pairedWith)
		if frames := s.Net.Seen(harness.IsFrame); len(frames) != 10 {
			t.Errorf("10 messages took %d frames", len(frames))
		}

		harness.Exec(t, s.Sender, `UPDATE amends.consumers SET paired_with = gen_random_uuid()`)
		s.send(s.Sender, 10)
		s.Drained()
	})
}

func TestAVerdictFromAnotherIdentityIsIgnored(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newSite(t, message.PubSub)
	_, consumer := s.trade()
	consumer.stop()
	other := uuid.New()
	s.answerAll(func() string { return fmt.Sprintf(`,"responder":%q`, other.URN()) })
	s.send(s.Sender, 1)
	harness.Await(t, s.Sender, other, `SELECT other_identity FROM amends.consumers`)

	s.consumer(s.Receiver)
	s.Resend()
	s.Drained()
	harness.Expect(t, s.Receiver, 2, countSales)
}

func TestAFrameWithNoIdentityIsApplied(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.consumer(s.Receiver).await(nil)
		frame := fmt.Appendf(nil, `{"specversion":"1.0","id":%q,"source":%q,"consumer":%q,"sequence":"1","attempt":1,
			"type":"Sale","time":"2030-01-01T00:00:00Z","data":1}`, uuid.New(), uuid.New().URN(), harness.Consumer)
		harness.Must(t, s.Net.Publish(t.Context(), message.Channel{Name: wire.SendChannel(harness.Consumer), Mode: s.mode}, [][]byte{frame}))

		var reply struct{ Responder string }
		harness.Must(t, json.Unmarshal(s.Net.Await(t, 1, harness.IsReply)[0].Bytes, &reply))
		if want := identityOf(t, s.Receiver).URN(); reply.Responder != want {
			t.Errorf("the reply states %q, want %q", reply.Responder, want)
		}
		harness.Expect(t, s.Receiver, 1, countSales)
	})
}

func TestFlushPairsByItself(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.consumer(s.Receiver).await(nil)
		// A stalled machine can miss the answer, and then the next Flush pairs.
		testenv.Eventually(t, "a Flush pairs", func() bool {
			s.send(s.Sender, 3)
			harness.Must(t, s.Outbox().Flush(t.Context()))
			return harness.Value[string](t, s.Sender, pairedWith) != ""
		})
		harness.Await(t, s.Receiver, harness.Value[int](t, s.Sender, `SELECT count(*) FROM amends.outbox`), countSales)
	})
}
