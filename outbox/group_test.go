package outbox_test

import (
	"context"
	"errors"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// A long run of good messages makes the groups that share a savepoint large.
func TestAMessageThatGoesWrongInALargeGroupHarmsNoNeighbour(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	divide, err := s.Receiver.PrepareContext(t.Context(), `SELECT 1 / $1::integer`)
	harness.Must(t, err)
	defer divide.Close()
	s.StartSeller(func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
		switch m.Payload.N {
		case 150:
			return inbox.Reject("no")
		case 300:
			return errors.New("broken")
		case 450:
			_, _ = tx.StmtContext(ctx, divide).ExecContext(ctx, 0) // The engine cannot see this error.
		}
		return nil
	})

	s.SendMany(s.StartSender(), 600, harness.Numbered)

	harness.Await(t, s.Sender, "300 dead,450 dead", `SELECT string_agg(concat(payload ->> 'N', ' ', state), ',' ORDER BY id) FROM amends.outbox`)
	harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.history`)
	harness.Exec(t, s.Sender, `DELETE FROM amends.outbox`)
	s.CheckBooks(597, 1)
}
