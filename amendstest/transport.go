package amendstest

import (
	"context"
	"strings"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/message"
)

// A fakeTransport is the transport of one exchange. It hands its frame to whoever
// subscribes, and what they publish to published.
type fakeTransport struct {
	frame []byte
	// arriving is called just before the frame is handed over.
	arriving  func()
	published func(frame []byte)
}

func (c *fakeTransport) Subscribe(ctx context.Context, ch message.Channel, l message.Listener) error {
	l.Ready()
	if !strings.HasPrefix(ch.Name, identity.ChannelPrefix) {
		c.arriving()
		l.Frame(c.frame)
	}
	<-ctx.Done()
	return nil
}

func (c *fakeTransport) Publish(_ context.Context, _ message.Channel, frames [][]byte) error {
	for _, frame := range frames {
		c.published(frame)
	}
	return nil
}
