package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// send sends messages to "wallet" one after another, and prints their verdicts.
func send(stage *harness.Stage, messages ...message.Message) {
	ctx, out := stage.Context(), outbox.New(stage.DB, stage.Transport, outbox.Config{})
	check(out.Declare(ctx, outbox.Consumer{Name: "wallet", RetryAfter: time.Millisecond}))
	check(outbox.Listen(out, "example", func(_ context.Context, _ message.Tx, d outbox.Decision) error {
		fmt.Println(strings.TrimSpace(fmt.Sprintf("%s %s%s", d.Verdict, d.Result, d.Reason)))
		return nil
	}))
	stage.Start(out)
	for _, m := range messages {
		harness.InTx(stage, stage.DB, func(tx *sql.Tx) error {
			_, err := out.Send(ctx, tx, "wallet", m, outbox.ReplyTo("example", ""))
			return err
		})
		stage.Settle()
	}
}

// A flakyGateway charges once for each key, and loses the first answer to it.
type flakyGateway struct {
	mu      sync.Mutex
	balance int
	lastKey string
}

func (g *flakyGateway) Charge(_ context.Context, key string, p Payment) (Receipt, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if key == g.lastKey {
		return Receipt{g.balance}, nil
	}
	g.balance, g.lastKey = g.balance-p.Cents, key
	return Receipt{}, errors.New("the gateway did not answer")
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
