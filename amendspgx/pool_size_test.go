package amendspgx_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestHandlersThatBlockLeaveConnectionsOfASmallPoolToOtherWork(t *testing.T) {
	for _, blocking := range []string{"inbox handler", "verdict handler"} {
		t.Run(blocking, func(t *testing.T) {
			t.Parallel()
			observer, url := harness.Database(t)
			_, db := openPool(t, url, pgx.QueryExecModeCacheStatement)
			client, err := amends.New(db, amends.Config{Name: "hotel", Logger: testenv.Logger(t)})
			harness.Must(t, err)
			gate := harness.NewGate(t)
			pass := func(handler string) {
				if handler == blocking {
					gate.Pass()
				}
			}
			harness.Must(t, errors.Join(
				inbox.Handle(client.Inbox, book, func(context.Context, message.Tx, inbox.Message[string]) (string, error) {
					pass("inbox handler")
					return "", inbox.Reject("full")
				}, inbox.Timeout(time.Hour)),
				outbox.OnRejected(client.Outbox, book, func(context.Context, message.Tx, outbox.Rejected[string]) error {
					pass("verdict handler")
					return nil
				}, outbox.Timeout(time.Hour)),
				inbox.Handle(client.Inbox, paid, func(context.Context, message.Tx, inbox.Message[string]) (message.None, error) { return nil, nil }),
				client.Declare(t.Context()),
			))
			send := func(m message.Message) (id uuid.UUID) {
				harness.InTx(t, observer, func(tx *sql.Tx) (err error) {
					id, err = client.Send(t.Context(), tx, "hotel", m)
					return err
				})
				return id
			}
			for range 20 {
				send(book.New("suite"))
			}
			harness.Start(t, client)
			defer gate.Open()
			gate.Await(t, 1)

			id := send(paid.New("invoice"))

			harness.Await(t, observer, 1, `SELECT count(*) FROM amends.history WHERE message_id = $1`, id)
		})
	}
}
