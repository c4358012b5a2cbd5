package saga

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// floorLag is how far a claim between two polls looks back.
const floorLag = 250 * time.Millisecond

// A claimer chooses the instances that one run of an Engine works on. It is safe
// for concurrent use.
type claimer struct {
	served []*served
	// maxPerName limits the workers of one saga name, so that its slow steps leave
	// some workers to the others.
	maxPerName int

	mu    sync.Mutex
	first int // which definition is asked first; they take turns
	// floors let claims step over the index entries of recent moves. They are
	// dropped every pollGap, so that a row which commits late is found.
	floors map[sagasql.SagaVersion]time.Time
	polled time.Time
	// workers counts the workers that each saga name has.
	workers map[string]int
	// held counts this process's uses of each instance. A row lock is not enough:
	// it is free between a lost transaction and the record of its failure, and a
	// call's lease can run out during an outage.
	held map[int64]int
}

func newClaimer(definitions []*served, workers int) *claimer {
	c := &claimer{
		served: definitions, maxPerName: workers,
		floors: map[sagasql.SagaVersion]time.Time{}, workers: map[string]int{}, held: map[int64]int{},
	}
	if slices.ContainsFunc(definitions, func(s *served) bool { return s.Name != definitions[0].Name }) {
		c.maxPerName = max(workers-max(workers/4, 1), 1)
	}
	return c
}

// A claim is a due instance that a worker has taken.
type claim struct {
	row *sagasql.Saga
	// leave takes the worker off the saga name's count, and release frees the
	// instance. Both must be called, and either may be called twice.
	leave, release func()
}

// claim locks a due instance, or returns nil.
func (c *claimer) claim(ctx context.Context, tx *pg.Tx) (*claim, error) {
	queues, held := c.next()
	row, err := sagasql.LockDueSaga(ctx, tx, queues, held)
	if err != nil || row == nil {
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[row.ID] > 0 || c.workers[row.Name] >= c.maxPerName {
		// Another worker's claim ran beside this one.
		return nil, nil
	}
	if _, set := c.floors[row.SagaVersion]; !set && !row.Starved {
		c.floors[row.SagaVersion] = slices.MinFunc([]time.Time{row.DueTime, row.Now.Add(-floorLag)}, time.Time.Compare)
	}
	c.workers[row.Name]++
	leave := sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.workers[row.Name]--
	})
	return &claim{row: row, leave: leave, release: c.holdLocked(row.ID)}, nil
}

func (c *claimer) next() (queues []sagasql.SagaQueue, held []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.polled) >= pollGap {
		clear(c.floors)
		c.polled = time.Now()
	}
	c.first = (c.first + 1) % max(len(c.served), 1)
	for _, s := range slices.Concat(c.served[c.first:], c.served[:c.first]) {
		if c.workers[s.Name] >= c.maxPerName {
			continue
		}
		// With no free slot, one that waits for a call would only lose its place in line.
		if len(s.slots) < cap(s.slots) {
			queues = append(queues, sagasql.SagaQueue{SagaVersion: s.version(), Starved: true})
		}
		queues = append(queues, sagasql.SagaQueue{SagaVersion: s.version(), Floor: c.floors[s.version()]})
	}
	return queues, slices.Collect(maps.Keys(c.held))
}

// hold keeps this process's workers off an instance until release is called.
func (c *claimer) hold(id int64) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holdLocked(id)
}

func (c *claimer) holdLocked(id int64) (release func()) {
	c.held[id]++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.held[id]--; c.held[id] == 0 {
			delete(c.held, id)
		}
	})
}
