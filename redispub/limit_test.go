package redispub_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

// sendRaw runs a command that ends with count values of the given size, without
// holding them in memory.
func (r *fixture) sendRaw(words []string, count, size int) {
	r.Helper()
	conn, err := net.Dial("tcp", r.redis.Addr())
	r.must(err)
	defer conn.Close()
	write := func(data []byte) {
		if _, err := conn.Write(data); err != nil {
			r.Fatal(err)
		}
	}
	text := fmt.Appendf(nil, "*%d\r\n", len(words)+count)
	for _, word := range words {
		text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
	}
	write(text)
	header, end, filler := []byte("$"+strconv.Itoa(size)+"\r\n"), []byte("\r\n"), bytes.Repeat([]byte("x"), 1<<16)
	for range count {
		write(header)
		for left := size; left > 0; left -= len(filler) {
			write(filler[:min(left, len(filler))])
		}
		write(end)
	}
	reply := make([]byte, 1)
	if _, err := io.ReadFull(conn, reply); err != nil || reply[0] == '-' {
		r.Fatalf("%s failed: %q, %v", words[0], reply, err)
	}
}

// Not parallel, as it counts the allocations of the whole process.
func TestAHugeFrameIsRefusedUnreadAndTheFramesBehindItArrive(t *testing.T) {
	const huge = 100 << 20
	publish, xadd := []string{"PUBLISH", "channel.Send"}, []string{"XADD", "channel.Send", "*", "frame"}
	for name, c := range map[string]struct {
		mode          message.Mode
		words         []string
		count, size   int
		callersClient bool
	}{
		"a pub/sub message":       {message.PubSub, publish, 1, huge, false},
		"a stream entry":          {message.Streams, xadd, 1, huge, false},
		"on the caller's client":  {message.Streams, xadd, 1, huge, true},
		"one byte past the limit": {message.PubSub, publish, 1, message.MaxFrameBytes + 1, false},
		"many large fields":       {message.Streams, xadd[:3], 100, 1 << 20, false},
		"very many small fields":  {message.Streams, xadd[:3], 30_000, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, c.mode)
			// By default Redis drops the subscriber itself, past 32 MiB.
			r.must(r.client().ConfigSet(t.Context(), "client-output-buffer-limit", "pubsub 0 0 0").Err())
			// The stream's own limit could trim the entry before it is read.
			options := []redispub.Option{redispub.StreamLimits(1000, 4*huge, waitTimeout), redispub.Timeout(waitTimeout)}
			transport := r.open(options...)
			if c.callersClient {
				transport = redispub.New(r.client(), options...)
				defer transport.Close()
			}
			sub := r.listen(transport, r.channel)

			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			r.sendRaw(c.words, c.count, c.size)
			r.must(transport.Publish(t.Context(), r.channel, numbered(50)))
			if cause := next(sub, sub.refused); !strings.Contains(cause.Error(), "limit of 4194304 bytes") {
				t.Errorf("the refusal says %q, want the limit", cause)
			}
			sub.expect(numbered(50)...)
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4*message.MaxFrameBytes {
				t.Errorf("%d MiB were allocated", allocated>>20)
			}
		})
	}
}

func TestAFrameOfExactlyTheLimitArrives(t *testing.T) {
	t.Parallel()
	for _, mode := range []message.Mode{message.PubSub, message.Streams} {
		r := newFixture(t, mode)
		transport := r.open()
		sub := r.listen(transport, r.channel)
		frame := bytes.Repeat([]byte("$9\r\n"), message.MaxFrameBytes/4)
		r.must(transport.Publish(t.Context(), r.channel, [][]byte{frame, frame}))
		sub.expect(frame, frame)
	}
}

func TestTrimmingAHugeEntryKeepsTheFramesBehindIt(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.Streams)
	transport := r.open(redispub.StreamLimits(1000, 1<<20, waitTimeout))
	r.must(r.client().XGroupCreateMkStream(t.Context(), r.channel.Name, r.channel.Group, "$").Err())
	r.must(r.client().XGroupCreateConsumer(t.Context(), r.channel.Name, r.channel.Group, "amends").Err())
	r.sendRaw([]string{"XADD", r.channel.Name, "*", "frame"}, 1, 2<<20)
	r.must(transport.Publish(t.Context(), r.channel, numbered(100)))
	r.listen(transport, r.channel).expect(numbered(100)...)
}
