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
	// odds is one in how many frames meets each of the four mishaps.
	odds = 50
	// longestDelay is past the resend, so that a late frame can find its
	// message settled.
	longestDelay = 3 * time.Second
	// overtaking is the head start of a frame that passes another.
	overtaking = 5 * time.Millisecond
)

// FrameCounts says what became of the frames, of messages and replies alike.
type FrameCounts struct {
	Seen      int `json:"seen"`
	Dropped   int `json:"dropped"`
	Repeated  int `json:"repeated"`
	Delayed   int `json:"delayed"`
	Reordered int `json:"reordered"`
}

// A meddler drops, repeats, delays and reorders the frames on their way into
// Redis, in either mode.
type meddler struct {
	redis *redis.Client // Its own way in, for frames that come out of turn.
	late  sync.WaitGroup

	mu     sync.Mutex
	random *rand.Rand         // nil while it leaves frames alone
	held   map[string]command // by channel, until the next frame has passed
	counts FrameCounts
}

func (m *meddler) start(random *rand.Rand) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.random, m.held = random, map[string]command{}
}

// stop returns once the delayed frames have gone in.
func (m *meddler) stop() FrameCounts {
	m.mu.Lock()
	m.random = nil
	m.counts.Dropped += len(m.held)
	m.held = nil
	counts := m.counts
	m.mu.Unlock()
	m.late.Wait()
	return counts
}

func (m *meddler) forward(server io.Writer, client io.Reader) {
	r, w := bufio.NewReader(client), bufio.NewWriter(server)
	for {
		c, err := readCommand(r)
		if err != nil {
			return
		}
		if c.carriesFrame() && !m.passes(c) {
			// The client still gets its answer, in its turn.
			c = slices.Concat(c[:1], command{"nowhere"}, c[2:])
		}
		c.write(w)
		if r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

// passes decides a frame's fate, and reports whether it goes on now.
func (m *meddler) passes(c command) bool {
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
		m.inject(earlier, overtaking)
		return true
	}
	switch m.random.IntN(odds) {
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

func (m *meddler) inject(c command, delay time.Duration) {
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
