package harness

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
)

// A Packet is a published frame or reply, with the fields that tests ask about.
type Packet struct {
	Channel message.Channel `json:"-"`
	Bytes   []byte          `json:"-"`

	ID       uuid.UUID `json:"id"`
	Consumer string
	Attempt  int
	Type     string
	Revoked  bool
	Verdict  message.Verdict
	Result   json.RawMessage
	Reason   string
	Error    string
}

// IsFrame reports whether p carries a message.
func IsFrame(p Packet) bool { return p.Type != "" }

// IsReply reports whether p answers one.
func IsReply(p Packet) bool { return p.Verdict != "" || p.Error != "" }

// A Net is a real transport that remembers what is published, and can lose it.
type Net struct {
	message.Transport

	mu      sync.Mutex
	packets []Packet
	lose    func(Packet) bool
}

// Lose has the Net drop each packet that lose picks, from now on. Nil loses none.
func (n *Net) Lose(lose func(Packet) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lose = lose
}

// Publish implements message.Transport. It neither records nor loses what is on an identity's channel.
func (n *Net) Publish(ctx context.Context, ch message.Channel, frames [][]byte) error {
	if strings.HasPrefix(ch.Name, identity.ChannelPrefix) {
		return n.Transport.Publish(ctx, ch, frames)
	}
	var kept [][]byte
	n.mu.Lock()
	for _, frame := range frames {
		p := Packet{Channel: ch, Bytes: frame}
		_ = json.Unmarshal(frame, &p) // Garbage and bare frames keep only their bytes.
		n.packets = append(n.packets, p)
		if n.lose == nil || !n.lose(p) {
			kept = append(kept, frame)
		}
	}
	n.mu.Unlock()
	if len(kept) == 0 {
		return nil
	}
	return n.Transport.Publish(ctx, ch, kept)
}

// Repeat publishes a packet again, unseen and never lost.
func (n *Net) Repeat(t testing.TB, p Packet) {
	t.Helper()
	Must(t, n.Transport.Publish(t.Context(), p.Channel, [][]byte{p.Bytes}))
}

// Seen returns the packets so far that pick picks, lost ones too.
func (n *Net) Seen(pick func(Packet) bool) []Packet {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.packets), func(p Packet) bool { return !pick(p) })
}

// Await waits until pick picks at least count packets, and returns them.
func (n *Net) Await(t testing.TB, count int, pick func(Packet) bool) []Packet {
	t.Helper()
	testenv.Eventually(t, "enough packets are published", func() bool { return len(n.Seen(pick)) >= count })
	return n.Seen(pick)
}
