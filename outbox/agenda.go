package outbox

import (
	"cmp"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

// firstLook is how soon after a Send the relay looks for its row. Nobody tells
// it of the commit, so it looks again at doubling gaps, until it has found the row
// or the poll takes over.
const firstLook = time.Millisecond

// maxExpected bounds the rows of a flow that are looked for by id.
const maxExpected = 256

// A task is a reason to claim from one flow.
type task struct {
	messageType string
	floor       pg.Floor
	// marked means that the resend job has marked some of its rows.
	marked bool
	// crowded means that too many of its rows have long gone unanswered.
	crowded bool
}

// progress is what a claim leaves behind.
type progress int

const (
	drained progress = iota // nothing more is due
	more                    // claim again at once
	blocked                 // claim again when a reply makes room
)

// An agenda says when a link should claim, and from which of its flows. It only
// saves time: whatever it misses, the next poll puts back.
type agenda struct {
	changed loop.Signal

	mu    sync.Mutex
	items map[string]*item // by type
	floor pg.Floor         // of the types that the last poll did not name
}

type item struct {
	task
	next progress
	// look is when to look for a row that a Send wrote, and gap the wait after.
	look time.Time
	gap  time.Duration
	// expected holds the ids that the looks are for. Once it has overflowed, it
	// holds the nil id too, which no claim finds.
	expected map[uuid.UUID]bool
	// replied means that a reply came since the task was last taken.
	replied bool
}

func newAgenda() *agenda {
	return &agenda{changed: loop.NewSignal(), items: map[string]*item{}, floor: pg.NoFloor}
}

func (a *agenda) item(messageType string) *item {
	it := a.items[messageType]
	if it == nil {
		it = &item{task: task{messageType: messageType}, expected: map[uuid.UUID]bool{}}
		a.items[messageType] = it
	}
	return it
}

// expect notes a Send.
func (a *agenda) expect(messageType string, id uuid.UUID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	it := a.item(messageType)
	if len(it.expected) >= maxExpected {
		id = uuid.Nil
	}
	it.gap, it.expected[id] = firstLook, true
	if soon := time.Now().Add(firstLook); it.look.IsZero() || it.look.After(soon) {
		it.look = soon
		a.changed.Wake()
	}
}

// sighted notes what a poll found for the consumer.
func (a *agenda) sighted(consumer string, seen sighting) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.floor = seen.floor
	for _, it := range a.items {
		it.floor, it.marked, it.crowded = "", false, false
	}
	for _, head := range seen.heads {
		if head.Consumer == consumer {
			it := a.item(head.Type)
			it.floor, it.next = head.Floor, more
			a.changed.Wake()
		}
	}
	for _, arrear := range seen.arrears {
		if arrear.Consumer == consumer {
			it := a.item(arrear.Type)
			it.marked, it.crowded, it.next = arrear.Marked, arrear.Crowded, more
			a.changed.Wake()
		}
	}
}

// unparked notes that rows of these types have become due.
func (a *agenda) unparked(types []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, messageType := range types {
		a.item(messageType).next = more
		a.changed.Wake()
	}
}

// resume notes that blocked flows may move again.
func (a *agenda) resume() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, it := range a.items {
		it.replied = true
		if it.next == blocked {
			it.next = more
			a.changed.Wake()
		}
	}
}

// take returns the tasks to do now, and how long until the next look.
func (a *agenda) take() (tasks []task, idle time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, idle := time.Now(), time.Hour
	for messageType, it := range a.items {
		if !it.look.IsZero() && !it.look.After(now) {
			it.look = time.Time{}
			if it.gap < pollGap {
				it.look, it.gap = now.Add(it.gap), 2*it.gap
			} else {
				clear(it.expected)
			}
			// One more row changes nothing for a flow that has no room.
			if it.next != blocked {
				it.next = more
			}
		}
		switch {
		case it.next == more:
			tasks = append(tasks, task{messageType, cmp.Or(it.floor, a.floor), it.marked, it.crowded})
			it.next, it.replied = drained, false
		case !it.look.IsZero():
			idle = min(idle, it.look.Sub(now))
		case it.next == drained && !it.marked && !it.crowded:
			delete(a.items, messageType)
		}
	}
	return tasks, idle
}

// report notes how a task went.
func (a *agenda) report(t task, c claim) {
	a.mu.Lock()
	defer a.mu.Unlock()
	it := a.item(t.messageType)
	if it.next == more || c.next == blocked && it.replied {
		c.next = more
	}
	it.next = c.next
	for _, id := range c.ids {
		delete(it.expected, id)
	}
	if len(it.expected) == 0 {
		it.look = time.Time{}
	}
}
