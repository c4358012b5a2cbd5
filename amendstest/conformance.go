package amendstest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/message"
)

// conformanceTimeout only ends a check that hangs.
const conformanceTimeout = time.Minute

// CheckTransport holds a transport of your own to the contract of [message.Transport],
// in one mode. Each of its subtests calls open for a transport on which nothing else is
// published. It expects no frame to be lost or repeated while nothing is failing.
func CheckTransport(t *testing.T, mode message.Mode, open func(*testing.T) message.Transport) {
	t.Helper()
	checks := map[string]func(transportCheck){
		"frames arrive unchanged":                 transportCheck.framesArriveUnchanged,
		"every group receives only its channel":   transportCheck.everyGroupReceivesOnlyItsChannel,
		"listeners of one group":                  transportCheck.listenersOfOneGroup,
		"publishing needs no listener":            transportCheck.publishingNeedsNoListener,
		"a new listener gets no old frames":       transportCheck.newListenerGetsNoOldFrames,
		"a listener is never called after return": transportCheck.listenerIsNeverCalledAfterReturn,
	}
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			check(transportCheck{t, open(t), message.Channel{Name: "amends.shop.send", Mode: mode, Group: "shop"}})
		})
	}
}

type transportCheck struct {
	t         *testing.T
	transport message.Transport
	channel   message.Channel
}

func numberedFrames(n int) [][]byte {
	frames := make([][]byte, n)
	for i := range frames {
		frames[i] = fmt.Appendf(nil, "frame %d", i)
	}
	return frames
}

func (c transportCheck) publish(ch message.Channel, frames ...[]byte) {
	c.t.Helper()
	if err := c.transport.Publish(c.t.Context(), ch, frames); err != nil {
		c.t.Fatalf("Publish: %v", err)
	}
}

// listen subscribes until the test ends, and waits until the subscription is ready.
func (c transportCheck) listen(ch message.Channel, received chan<- []byte) {
	c.t.Helper()
	ctx, ready := c.t.Context(), make(chan struct{})
	var subscription sync.WaitGroup
	c.t.Cleanup(subscription.Wait)
	subscription.Go(func() {
		err := c.transport.Subscribe(ctx, ch, message.Listener{
			Ready: func() { close(ready) },
			Frame: func(frame []byte) {
				select {
				case received <- frame:
				case <-ctx.Done():
				}
			},
		})
		if err != nil || ctx.Err() == nil {
			c.t.Errorf("Subscribe returned %v; it should run until its context ends, and then return nil", err)
		}
	})
	select {
	case <-ready:
	case <-time.After(conformanceTimeout):
		c.t.Fatal("the listener's Ready was not called")
	}
}

// expect takes all the frames before it compares any, as a listener may keep them.
func (c transportCheck) expect(received <-chan []byte, want ...[]byte) {
	c.t.Helper()
	var got [][]byte
	for range want {
		select {
		case frame := <-received:
			got = append(got, frame)
		case <-time.After(conformanceTimeout):
			c.t.Fatalf("%d of %d frames have arrived", len(got), len(want))
		}
	}
	slices.SortFunc(got, bytes.Compare)
	for i, frame := range slices.SortedFunc(slices.Values(want), bytes.Compare) {
		if !bytes.Equal(got[i], frame) {
			c.t.Fatalf("received %.40q, want %.40q", got[i], frame)
		}
	}
}

func (c transportCheck) framesArriveUnchanged() {
	received := make(chan []byte)
	c.listen(c.channel, received)
	largest := bytes.Repeat([]byte("é"), message.MaxPayloadBytes/2+32<<10)
	frames := append(numberedFrames(2500), []byte{}, []byte("\x00\xff\r\n*1\r\n"), largest)
	c.publish(c.channel, frames...)
	c.expect(received, frames...)
}

func (c transportCheck) everyGroupReceivesOnlyItsChannel() {
	otherGroup, otherChannel := c.channel, c.channel
	otherGroup.Group, otherChannel.Name = "audit", "amends.*"
	first, second, elsewhere := make(chan []byte), make(chan []byte), make(chan []byte)
	c.listen(c.channel, first)
	c.listen(otherGroup, second)
	c.listen(otherChannel, elsewhere)

	c.publish(c.channel, numberedFrames(3)...)
	c.expect(first, numberedFrames(3)...)
	c.expect(second, numberedFrames(3)...)
	c.publish(otherChannel, []byte("other"))
	c.expect(elsewhere, []byte("other"))
}

// listenersOfOneGroup share the frames of a stream, and otherwise each get them all.
func (c transportCheck) listenersOfOneGroup() {
	received := make(chan []byte)
	c.listen(c.channel, received)
	c.listen(c.channel, received)
	frames := numberedFrames(300)
	c.publish(c.channel, frames...)
	if c.channel.Mode != message.Streams {
		frames = slices.Concat(frames, frames)
	}
	c.expect(received, frames...)
}

func (c transportCheck) publishingNeedsNoListener() {
	c.publish(c.channel, numberedFrames(3)...)
	c.publish(c.channel)
}

func (c transportCheck) newListenerGetsNoOldFrames() {
	earlier, old := c.channel, make(chan []byte)
	earlier.Group = "earlier"
	c.listen(earlier, old)
	c.publish(c.channel, numberedFrames(500)...)
	c.expect(old, numberedFrames(500)...)

	received := make(chan []byte)
	c.listen(c.channel, received)
	c.publish(c.channel, []byte("new"))
	c.expect(received, []byte("new"))
}

func (c transportCheck) listenerIsNeverCalledAfterReturn() {
	ctx, cancel := context.WithTimeout(c.t.Context(), conformanceTimeout)
	defer cancel()
	var calls, running atomic.Int32
	err := c.transport.Subscribe(ctx, c.channel, message.Listener{
		Ready: func() {
			if err := c.transport.Publish(ctx, c.channel, numberedFrames(1000)); err != nil {
				c.t.Errorf("Publish: %v", err)
			}
		},
		Frame: func([]byte) {
			calls.Add(1)
			running.Add(1)
			defer running.Add(-1)
			cancel()
			time.Sleep(time.Millisecond) // Time for Subscribe to return too soon.
		},
	})
	if err != nil || calls.Load() == 0 || running.Load() > 0 {
		c.t.Errorf("Subscribe returned %v after %d calls of the listener, with %d still running", err, calls.Load(), running.Load())
	}
}
