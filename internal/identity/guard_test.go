package identity_test

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/pressly/goose/v3"
	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestACopyOfASenderRelaysNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		original, _ := s.trade()
		s.send(s.Sender, 1, outbox.NotBefore(time.Now().Add(time.Hour)))
		db := s.restore(s.SenderURL)
		s.send(db, 5)
		harness.Exec(t, db, `UPDATE amends.outbox SET revoked = true, due_time = now() WHERE due_time > now()`)

		copied := s.sender(db).await(identity.ErrCopy)
		copied.awaitLog("this database is a copy")
		harness.Must(t, original.ready())
		harness.Exec(t, s.Sender, `UPDATE amends.outbox SET due_time = now()`)
		s.send(s.Sender, 10)
		s.Drained()
		harness.Expect(t, s.Receiver, 12, countSales)
		harness.Expect(t, s.Receiver, 12, countInbox)

		// The record outlasts both processes.
		original.stop()
		copied.stop()
		s.sender(db).await(identity.ErrCopy)
		harness.Expect(t, db, 0, `SELECT sum(attempt) FROM amends.outbox`)
	})
}

func TestACopyOfAConsumerAnswersNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.trade()
		db := s.restore(s.ReceiverURL)
		copied := s.consumer(db)
		s.send(s.Sender, 10)
		copied.await(identity.ErrCopy)
		for range 10 {
			s.send(s.Sender, 1)
			s.Drained()
		}
		harness.Expect(t, s.Receiver, 21, countSales)
		harness.Expect(t, db, 1, countInbox)
	})
}

func TestAnyProcessOfTheOriginalIsHeardByAnyOfTheCopy(t *testing.T) {
	t.Parallel()
	s := newSite(t, message.PubSub)
	s.consumer(s.Receiver).await(nil)
	// This Outbox has no consumers, and so shares no channel with the Inbox.
	db := s.restore(s.ReceiverURL)
	s.sender(db).await(identity.ErrCopy)
	s.consumer(db).await(identity.ErrCopy)
}

func TestShortLivedSendersOnACopyFail(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newSite(t, message.PubSub)
	s.trade()
	for name, send := range map[string]func(*sql.DB, *outbox.Outbox) error{
		"Flush": func(_ *sql.DB, out *outbox.Outbox) error { return out.Flush(t.Context()) },
		"Drain": func(db *sql.DB, out *outbox.Outbox) error {
			return jobs.Drain(t.Context(), db, out, jobs.DrainConfig{Silence: time.Hour})
		},
	} {
		db := s.restore(s.SenderURL)
		s.send(db, 1)
		for range 2 { // Before it is recorded, and after.
			if err := send(db, s.outbox(db, testenv.Logger(t))); !errors.Is(err, identity.ErrCopy) {
				t.Errorf("%s gives %v", name, err)
			}
		}
		harness.Expect(t, db, 0, `SELECT attempt FROM amends.outbox`)
	}
}

func TestMovedDatabasesGoOnUnaided(t *testing.T) {
	testenv.Slow(t)
	inBothModes(t, func(t *testing.T, s *site) {
		sender, consumer := s.trade()
		sender.stop()
		consumer.stop()
		s.send(s.Sender, 3)
		senderDB, consumerDB, flushedDB := s.restore(s.SenderURL), s.restore(s.ReceiverURL), s.otherSender()

		// Processes of one database do not take each other for the original.
		start := time.Now()
		processes := []*process{s.sender(senderDB), s.sender(senderDB), s.consumer(consumerDB), s.consumer(consumerDB)}
		harness.Must(t, s.outbox(flushedDB, testenv.Logger(t)).Flush(t.Context()))
		for _, p := range processes {
			p.await(nil)
		}
		if waited := time.Since(start); waited < 10*time.Second {
			t.Errorf("they listened for only %s", waited)
		}
		harness.Must(t, jobs.Drain(t.Context(), senderDB, s.outbox(senderDB, testenv.Logger(t)), jobs.DrainConfig{Now: true}))
		harness.Expect(t, consumerDB, 4, countSales)
		for _, db := range []*sql.DB{senderDB, consumerDB, flushedDB} {
			harness.Expect(t, db, true, `SELECT database_oid = oid FROM amends.identity, pg_database WHERE datname = current_database()`)
		}
	})
}

// otherSender returns a database that was moved from another server, with the same OID.
func (s *site) otherSender() *sql.DB {
	db, _ := harness.Database(s.t)
	harness.Exec(s.t, db, `UPDATE amends.identity SET system_identifier = 1, database_oid = oid FROM pg_database WHERE datname = current_database()`)
	if id, err := identitysql.ViewIdentity(s.t.Context(), pg.New(db, pg.Options{})); err != nil || !id.Moved {
		s.t.Fatalf("another system identifier gives %+v, %v", id, err)
	}
	return db
}

func TestAMovedDatabaseDoesNotTakeAnOutageForSilence(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newSite(t, message.PubSub)
	s.trade()
	db := s.restore(s.SenderURL)
	s.Redis.Kill()
	copied := s.sender(db)
	copied.awaitLog("cannot listen for its original; retrying")
	// The warning repeats after ten seconds.
	testenv.Eventually(t, "the time to listen has passed", func() bool {
		return strings.Count(copied.logged(), "cannot listen for its original; retrying") > 1
	})
	harness.Must(t, s.Redis.Start())
	copied.await(identity.ErrCopy)
}

func TestACopyWithItsOwnIdentityDoesNotSendWhatItInherited(t *testing.T) {
	testenv.Slow(t)
	inBothModes(t, func(t *testing.T, s *site) {
		sender, _ := s.trade()
		sender.stop()
		s.send(s.Sender, 3)
		db := s.restore(s.SenderURL)
		s.sender(s.Sender)
		s.Drained()
		copied := s.sender(db).await(identity.ErrCopy)

		harness.Must(t, pg.New(db, pg.Options{}).InTx(t.Context(), func(tx *pg.Tx) error {
			_, err := identitysql.RenewIdentity(t.Context(), tx, uuid.New())
			return err
		}))
		testenv.Eventually(t, "the copy is ready", func() bool { return copied.ready() == nil })
		s.send(db, 2)
		harness.Await(t, db, 3, `SELECT count(*) FROM amends.outbox`)
		harness.Expect(t, db, 3, `SELECT count(*) FROM amends.outbox WHERE state = 'dead' AND error LIKE 'inherited%'`)
		harness.Expect(t, s.Receiver, 6, countSales)
	})
}

func TestACopyWithNoStoredValuesIsADuplicateAndNeitherYields(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newSite(t, message.PubSub)
	db := s.restore(s.SenderURL) // Nothing has run on it yet.
	first, second := s.sender(s.Sender).await(nil), s.sender(db).await(nil)
	for db, p := range map[*sql.DB]*process{s.Sender: first, db: second} {
		harness.Await(t, db, true, `SELECT duplicate_time IS NOT NULL FROM amends.identity`)
		p.awaitLog("two live databases have one identity")
		harness.Expect(t, db, false, isCopy)
		harness.Must(t, p.ready())
	}
}

func TestAnUpgradedDatabaseStartsAtOnceAndItsDumpsAreCopies(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newSite(t, message.PubSub)
	db, url := testenv.Database(t)
	harness.Exec(t, db, `CREATE SCHEMA amends`)
	firstRelease, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS("../../sql/schema"), goose.WithTableName("amends.engine_migrations"))
	harness.Must(t, err)
	_, err = firstRelease.UpTo(t.Context(), 4)
	harness.Must(t, err)
	harness.Exec(t, db, `INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('shop', 'frames', 'replies')`)
	harness.Must(t, schema.Migrate(t.Context(), db))
	copied := s.restore(url) // Before any process of this release has run.

	original := s.sender(db).await(nil)
	if log := original.logged(); strings.Contains(log, "restored or moved") {
		t.Errorf("the upgraded database waited:\n%s", log)
	}
	s.sender(copied).await(identity.ErrCopy)
}

// These are the two forms of ACL in docs/scaling.md.
const (
	commands = `+ping +publish +subscribe +pubsub|numsub +eval +time +exists +del +pexpire +memory|usage +xadd +xlen +xtrim
		+xreadgroup +xinfo|groups +xinfo|consumers +xgroup|create +xgroup|destroy +xgroup|delconsumer`
	wholeNamespace = `&prod:* ~prod:* ` + commands
	ownChannels    = `&prod:amends.shop.send &prod:amends.shop.success ~prod:amends.shop.send ~prod:amends.shop.success ` + commands
)

func TestCopiesAreFoundUnderEitherDocumentedACL(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]string{"namespace": wholeNamespace, "channels": ownChannels} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *site) {
				s.useACL(rules)
				sender, _ := s.trade()
				senderDB, consumerDB := s.restore(s.SenderURL), s.restore(s.ReceiverURL)
				copies := []*process{s.sender(senderDB), s.consumer(consumerDB)}
				for _, p := range copies {
					p.await(identity.ErrCopy)
				}

				sender.stop()
				movedDB := s.restore(s.SenderURL)
				s.send(movedDB, 1)
				s.sender(movedDB).await(nil)
				harness.Await(t, s.Receiver, 2, countSales)
			})
		})
	}
}

func (s *site) useACL(rules string) {
	admin := redis.NewClient(&redis.Options{Addr: s.Redis.Addr()})
	defer admin.Close()
	harness.Must(s.t, admin.ACLSetUser(s.t.Context(), "amends", strings.Fields("on >secret resetchannels "+rules)...).Err())
	transport, err := redispub.Open("redis://amends:secret@"+s.Redis.Addr(), redispub.Namespace("prod"))
	harness.Must(s.t, err)
	s.t.Cleanup(func() { _ = transport.Close() })
	s.transport = transport
}

func TestAnOrdinaryRoleFindsACopyWithOrWithoutTheSystemIdentifier(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	pg := testenv.Postgres(t)
	s := newSite(t, message.PubSub)
	s.trade()
	for i, revoke := range []string{``, `REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC`} {
		role := fmt.Sprint("service", i)
		address, err := pg.CreateDatabase(t.Context(), role)
		harness.Must(t, err)
		admin := open(t, address)
		s.restoreInto(admin, address, s.SenderURL)
		// The two servers may have drawn the same OID.
		harness.Exec(t, admin, `UPDATE amends.identity SET database_oid = 1`)
		harness.Exec(t, admin, `CREATE ROLE `+role+` LOGIN PASSWORD 'secret'; GRANT USAGE ON SCHEMA amends TO `+role+`;
			GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA amends TO `+role+`;`+revoke)
		u, err := url.Parse(address)
		harness.Must(t, err)
		u.User = url.UserPassword(role, "secret")
		db := open(t, u.String())
		harness.Expect(t, db, revoke == "", `SELECT amends.system_identifier() IS NOT NULL`)
		s.sender(db).await(identity.ErrCopy)
	}
}

func open(t *testing.T, url string) *sql.DB {
	db, err := sql.Open("postgres", url)
	harness.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}
