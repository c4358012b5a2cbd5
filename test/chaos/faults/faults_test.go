package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASeedFixesAScheduleWithEveryKindOfFault(t *testing.T) {
	t.Parallel()
	var faults []fault
	for i, kind := range faultMix {
		faults = append(faults, fault{kind: kind, target: strconv.Itoa(i)})
	}
	draw := func(seed uint64) string {
		return fmt.Sprint(plan(Config{Seed: seed}.random(scheduleStream), faults, faultInterval, 5*time.Second))
	}
	first, again, other := draw(1), draw(1), draw(2)
	if first != again || first == other {
		t.Errorf("seeds 1, 1 and 2 gave\n%s\n%s\n%s", first, again, other)
	}
	for _, kind := range faultMix {
		if !strings.Contains(first, string(kind)) {
			t.Errorf("%s is missing from %s", kind, first)
		}
	}
}

func TestTheProxyDoesToFramesWhatItCounts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, mode := range []message.Mode{message.PubSub, message.Streams} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			const sent = 1000
			got, counts := meddleWith(t, mode, sent)
			if min(counts.Dropped, counts.Repeated, counts.Delayed, counts.Reordered) == 0 || slices.IsSorted(got) {
				t.Errorf("counted %+v, want some of each, and frames out of order", counts)
			}
			if want := sent - counts.Dropped + 2*counts.Repeated; len(got) != want {
				t.Errorf("%d frames arrived, want %d", len(got), want)
			}
			slices.Sort(got)
			if distinct := len(slices.Compact(got)); distinct != sent-counts.Dropped {
				t.Errorf("%d different frames arrived, want %d", distinct, sent-counts.Dropped)
			}
		})
	}
}

// meddleWith publishes n numbered frames through the proxy, and returns what arrives.
func meddleWith(t *testing.T, mode message.Mode, n int) (got []int, counts FrameCounts) {
	w := &World{stack: new(stack.Stack)}
	t.Cleanup(func() { must(t, w.stack.Close()) })
	must(t, w.startRedis())
	transport, err := redispub.Open(w.redisURL, redispub.Timeout(time.Minute))
	must(t, err)
	t.Cleanup(func() { must(t, transport.Close()) })

	channel := message.Channel{Name: "orders", Mode: mode, Group: "shop"}
	heard := make(chan string, 3*n)
	go func() {
		defer close(heard)
		_ = transport.Subscribe(t.Context(), channel, message.Listener{
			Ready: func() { heard <- "ready" },
			Frame: func(frame []byte) { heard <- string(frame) },
		})
	}()
	testenv.Eventually(t, "it listens", func() bool { return len(heard) > 0 })
	<-heard

	frames := make([][]byte, n)
	for i := range frames {
		frames[i] = []byte(strconv.Itoa(i))
	}
	w.frameFaults.start(Config{}.random(framesStream))
	must(t, transport.Publish(t.Context(), channel, frames))
	counts = w.frameFaults.stop()
	must(t, transport.Publish(t.Context(), channel, [][]byte{[]byte("end")}))
	for frame := range heard {
		i, err := strconv.Atoi(frame)
		if err != nil {
			break
		}
		got = append(got, i)
	}
	return got, counts
}
