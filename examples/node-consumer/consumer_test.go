// Package nodeconsumer tests consumer.js against a real sender.
package nodeconsumer

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// install returns a copy of the example, with its packages.
func install(t *testing.T) (dir string) {
	if _, err := exec.LookPath("npm"); err != nil {
		t.Skip("this example needs Node.js 20 or later, with npm")
	}
	dir = t.TempDir()
	for _, name := range []string{"consumer.js", "package.json", "package-lock.json"} {
		text, err := os.ReadFile(name)
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(dir+"/"+name, text, 0o600))
	}
	npm := exec.CommandContext(t.Context(), "npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund")
	npm.Dir = dir
	if printed, err := npm.CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, printed)
	}
	return dir
}

func startReplica(t *testing.T, dir string, r *harness.Harness, redisURL string) {
	node := exec.CommandContext(t.Context(), "node", "consumer.js")
	node.Dir, node.Stderr = dir, t.Output()
	node.Env = append(os.Environ(), "AMENDS_DATABASE_URL="+r.ReceiverURL, "AMENDS_REDIS_URL="+redisURL)
	stdout, err := node.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, node.Start())
	t.Cleanup(func() { _ = node.Wait() })
	if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "listening\n" {
		t.Fatalf("it printed %q: %v", line, err)
	}
}

// lossy is a transport that never hears the reply to a first attempt.
type lossy struct{ message.Transport }

func (l lossy) Subscribe(ctx context.Context, ch message.Channel, to message.Listener) error {
	hear := to.Frame
	to.Frame = func(frame []byte) {
		var reply harness.Packet
		if json.Unmarshal(frame, &reply) != nil || reply.Attempt != 1 {
			hear(frame)
		}
	}
	return l.Transport.Subscribe(ctx, ch, to)
}

func TestTwoReplicasGiveEachMessageOneVerdictThoughEveryFirstReplyIsLost(t *testing.T) {
	testenv.Slow(t)
	dir := install(t)
	r := harness.New(t, outbox.Consumer{})
	startReplica(t, dir, r, r.Redis.URL())
	startReplica(t, dir, r, r.Redis.URL())
	out := outbox.New(r.Sender, lossy{r.Net}, outbox.Config{Logger: testenv.Logger(t)})
	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{
		Name: "loyalty", ResendAfter: 200 * time.Millisecond, RetryAfter: time.Millisecond, MaxFailures: 2,
	}))
	harness.InTx(t, r.Sender, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(t.Context(), `
			SELECT amends.send('loyalty', 'AwardPoints', '{"Customer":1,"Points":5}') FROM generate_series(1, 20);
			SELECT amends.send('loyalty', 'AwardPoints', '{"Customer":2,"Points":7}', correlation_id => 'result'),
			       amends.send('loyalty', 'AwardPoints', '{"Customer":3,"Points":-1}', correlation_id => 'rejection'),
			       amends.send('loyalty', 'AwardPoints', '{"Customer":4,"Points":"x"}', correlation_id => 'failure'),
			       amends.send('loyalty', 'Unknown', '{}', correlation_id => 'revoke', deadline => now()),
			       amends.send('loyalty', 'Unknown', '{}', correlation_id => 'silence')`)
		return err
	})
	r.Net.Repeat(t, harness.Packet{Channel: message.Channel{Name: "amends.loyalty.send"}, Bytes: []byte("garbage")})

	harness.Start(t, out)
	r.Resend()

	harness.Await(t, r.Sender, "failure dead 2,rejection rejected 0 too few points,revoke rejected 0 revoked by the sender,silence pending 0",
		`SELECT string_agg(concat_ws(' ', correlation_id, state, failures, reason), ',' ORDER BY correlation_id) FROM amends.outbox
		 HAVING count(*) = 4`)
	harness.Expect(t, r.Sender, `{"Balance":7}`, `SELECT result FROM amends.history WHERE correlation_id = 'result' AND attempt > 1`)
	harness.Expect(t, r.Receiver, "1:100 2:7", `SELECT string_agg(customer || ':' || balance, ' ' ORDER BY customer) FROM points`)
	harness.Expect(t, r.Receiver, 23, `SELECT count(*) FROM verdicts`)
}

func TestItListensOnTheChannelsOfItsRedisDatabase(t *testing.T) {
	dir := install(t)
	r := harness.New(t, outbox.Consumer{})
	url := r.Redis.URL() + "/3"
	startReplica(t, dir, r, url)
	transport, err := redispub.Open(url)
	harness.Must(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	out := outbox.New(r.Sender, transport, outbox.Config{Logger: testenv.Logger(t)})
	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{Name: "loyalty"}))
	harness.Start(t, out)
	r.Resend()

	harness.Exec(t, r.Sender, `SELECT amends.send('loyalty', 'AwardPoints', '{"Customer":1,"Points":5}')`)
	harness.Await(t, r.Sender, 1, `SELECT count(*) FROM amends.history WHERE verdict = 'applied'`)
}
