package orm

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/amends/amends"
	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// With these two methods, GORM makes a savepoint for a nested Transaction.
type handlerTx struct{ message.Tx }

func (*handlerTx) Commit() error   { return errors.ErrUnsupported }
func (*handlerTx) Rollback() error { return errors.ErrUnsupported }

func gormTx(ctx context.Context, db *gorm.DB, tx message.Tx) *gorm.DB {
	session := db.WithContext(ctx)
	session.Statement.ConnPool = &handlerTx{tx}
	return session
}

type Room struct {
	ID   int
	Name string `gorm:"unique"`
}

var book = message.Define[string, message.None]("Book")

const allRooms = `SELECT coalesce(string_agg(name, ', ' ORDER BY name), '') FROM rooms`

// unusedTransport is for a client that never runs.
type unusedTransport struct{ message.Transport }

func newClient(t *testing.T, db *sql.DB) *amends.Client {
	client, err := amends.New(db, amends.Config{
		Transport: unusedTransport{}, Logger: testenv.Logger(t),
		Consumers: []outbox.Consumer{{Name: "hotel", Events: []string{book.Name()}}},
	})
	harness.Must(t, err)
	return client
}

// eachGORM runs a test on GORM's own pool, with and without its prepared statements.
func eachGORM(t *testing.T, test func(t *testing.T, db *gorm.DB, pool *sql.DB)) {
	for name, prepare := range map[string]bool{"by default": false, "with PrepareStmt": true} {
		t.Run(name, func(t *testing.T) {
			_, url := harness.Database(t)
			db, err := gorm.Open(postgres.Open(url), &gorm.Config{PrepareStmt: prepare})
			harness.Must(t, err)
			pool, err := db.DB()
			harness.Must(t, err)
			t.Cleanup(func() { _ = pool.Close() })
			harness.Must(t, db.AutoMigrate(&Room{}))
			test(t, db, pool)
		})
	}
}

func TestSendJoinsAGORMTransaction(t *testing.T) {
	eachGORM(t, func(t *testing.T, db *gorm.DB, pool *sql.DB) {
		ctx, client := t.Context(), newClient(t, pool)
		for name, outcome := range map[string]error{"kept": nil, "undone": errors.New("changed my mind")} {
			err := db.Transaction(func(tx *gorm.DB) error {
				_, err := client.Send(ctx, tx.Statement.ConnPool.(outbox.Tx), "hotel", book.New(name))
				harness.Must(t, errors.Join(err, tx.Create(&Room{Name: name}).Error))
				return outcome
			})
			if !errors.Is(err, outcome) {
				t.Fatal(err)
			}
		}
		harness.Expect(t, pool, "kept", allRooms)
		harness.Expect(t, pool, `"kept"`, `SELECT string_agg(payload::text, ', ') FROM amends.outbox`)
	})
}

func TestAHandlerUsesGORMWithNestedTransactions(t *testing.T) {
	eachGORM(t, func(t *testing.T, db *gorm.DB, pool *sql.DB) {
		client := newClient(t, pool)
		harness.Must(t, client.Declare(t.Context()))
		handle := func(ctx context.Context, tx message.Tx, m inbox.Message[string]) (none message.None, err error) {
			session := gormTx(ctx, db, tx)
			first := session.Create(&Room{Name: m.Payload}).Error
			duplicate := session.Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Create(&Room{Name: "undone"}).Error, tx.Create(&Room{Name: m.Payload}).Error)
			})
			if duplicate == nil {
				return none, errors.New("the duplicate was accepted")
			}
			err = errors.Join(first, session.Transaction(func(tx *gorm.DB) error {
				_, err := client.Send(ctx, tx.Statement.ConnPool.(outbox.Tx), "hotel", book.New(m.Payload))
				return errors.Join(err, tx.Create(&Room{Name: m.Payload + " annex"}).Error)
			}))
			if err == nil && m.Payload == "full" {
				err = inbox.Reject("no room")
			}
			return none, err
		}
		consumer := amendstest.NewConsumer(t, pool, "hotel", func(in *inbox.Inbox) error { return inbox.Handle(in, book, handle) })

		for name, want := range map[string]message.Verdict{"suite": message.Applied, "full": message.Rejected} {
			if reply := consumer.Deliver(book.New(name)); reply.Verdict != want {
				t.Errorf("%s: got %+v", name, reply)
			}
		}

		harness.Expect(t, pool, "suite, suite annex", allRooms)
		harness.Expect(t, pool, 1, `SELECT count(*) FROM amends.outbox`)
		// The handler's transaction has not leaked into db.
		harness.Must(t, db.Create(&Room{Name: "later"}).Error)
	})
}

func TestTheManualsRecipeIsThisOne(t *testing.T) {
	page, pageErr := os.ReadFile("../../docs/databases.md")
	code, codeErr := os.ReadFile("gorm_test.go")
	harness.Must(t, errors.Join(pageErr, codeErr))
	recipe := regexp.MustCompile("(?s)## GORM.*?```go\n(.*?)```").FindSubmatch(page)
	if recipe == nil || !strings.Contains(string(code), string(recipe[1])) {
		t.Errorf("the manual has %q", recipe)
	}
}
