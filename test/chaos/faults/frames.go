package faults

import (
	"bufio"
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Each of the four frame faults affects one in faultOdds frames, by default.
	faultOdds = 50
	// longestDelay is past the resend, so that a late frame can find its
	// message settled.
	longestDelay = 3 * time.Second
	// reorderDelay is how long a held frame waits after the next one has passed it.
	reorderDelay = 5 * time.Millisecond
)

// FrameCounts says what became of the frames, of messages and replies alike.
type FrameCounts struct {
	Seen      int `json:"seen"`
	Dropped   int `json:"dropped"`
	Repeated  int `json:"repeated"`
	Delayed   int `json:"delayed"`
	Reordered int `json:"reordered"`
	// Notes counts the frames in which a consumer said what it holds. They meet the same faults.
	Notes int `json:"holding_notes"`
}

// A frameFaults drops, repeats, delays and reorders the frames on their way into
// Redis, in either mode.
type frameFaults struct {
	redis   *redis.Client // For delayed and repeated frames.
	late    sync.WaitGroup
	traffic Traffic

	mu     sync.Mutex
	random *rand.Rand         // nil while it leaves frames alone
	held   map[string]command // by channel, until the next frame has passed
	odds   int
	counts FrameCounts
}

func (m *frameFaults) start(random *rand.Rand) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.random, m.held = random, map[string]command{}
}

// stop returns once the delayed frames have gone in.
func (m *frameFaults) stop() FrameCounts {
	m.mu.Lock()
	m.random = nil
	m.counts.Dropped += len(m.held)
	m.held = nil
	counts := m.counts
	m.mu.Unlock()
	m.late.Wait()
	counts.Notes = m.traffic.holdingNotes()
	return counts
}

func (m *frameFaults) forward(server io.Writer, client io.Reader) {
	r, w := bufio.NewReader(client), bufio.NewWriter(server)
	for {
		c, err := readCommand(r)
		if err != nil {
			return
		}
		if c.carriesFrame() {
			m.traffic.record([]byte(c[len(c)-1]))
		}
		if c.carriesFrame() && !m.passes(c) {
			// Send it to an unused channel, so that the client still gets its answers in order.
			c = slices.Concat(c[:1], command{"nowhere"}, c[2:])
		}
		c.write(w)
		if r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

// passes chooses a fault for a frame, if any, and reports whether to forward the frame now.
func (m *frameFaults) passes(c command) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.random == nil {
		return true
	}
	m.counts.Seen++
	channel, delay := c[1], between(m.random, 0, longestDelay)
	if earlier, ok := m.held[channel]; ok {
		delete(m.held, channel)
		m.counts.Reordered++
		m.inject(earlier, reorderDelay)
		return true
	}
	switch m.random.IntN(m.odds) {
	case 0:
		m.counts.Dropped++
	case 1:
		m.counts.Delayed++
		m.inject(c, delay)
	case 2:
		m.held[channel] = c
	case 3:
		// One copy races the original, and one comes long after.
		m.counts.Repeated++
		m.inject(c, 0)
		m.inject(c, delay)
		return true
	default:
		return true
	}
	return false
}

func (m *frameFaults) inject(c command, delay time.Duration) {
	args := make([]any, len(c))
	for i, word := range c {
		args[i] = word
	}
	m.late.Go(func() {
		time.Sleep(delay)
		m.redis.Do(context.Background(), args...) // If Redis is down, that is one more lost frame.
	})
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}
