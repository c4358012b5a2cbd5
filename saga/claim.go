package saga

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// floorLag is how far into the past a claim still looks once it has a floor.
const floorLag = 250 * time.Millisecond

// A claimer chooses the instances that one run of an Engine works on. It is safe
// for concurrent use.
type claimer struct {
	definitions []*registered
	// maxPerName limits the workers of one saga name, so that its slow steps leave
	// some workers to the others.
	maxPerName int

	mu    sync.Mutex
	first int // which definition is asked first; they take turns
	// floors hold the earliest due time that a claim reads, so that it skips the dead index
	// entries of recent moves. They are cleared every maxPollInterval, so that a row which commits
	// late is found.
	floors map[sagasql.SagaVersion]time.Time
	polled time.Time
	// lowestFloor is a time before which nothing is due. No claim reads from earlier.
	lowestFloor time.Time
	// workers counts the workers that each saga name has.
	workers map[string]int
	// held counts this process's uses of each instance. A row lock is not enough:
	// it is free between a lost transaction and the record of its failure, and a
	// call's lease can run out during an outage.
	held map[int64]int
}

func newClaimer(definitions []*registered, workers int) *claimer {
	c := &claimer{
		definitions: definitions, maxPerName: workers,
		floors: map[sagasql.SagaVersion]time.Time{}, workers: map[string]int{}, held: map[int64]int{},
	}
	if slices.ContainsFunc(definitions, func(s *registered) bool { return s.Name != definitions[0].Name }) {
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
		// A concurrent claim took this instance, or the saga name's last worker.
		return nil, nil
	}
	if _, set := c.floors[row.SagaVersion]; !set && !row.Starved {
		c.floors[row.SagaVersion] = slices.MinFunc([]time.Time{row.DueTime, row.Now.Add(-floorLag)}, time.Time.Compare)
	}
	return &claim{row: row, leave: c.enterLocked(row.Name), release: c.holdLocked(row.ID)}, nil
}

// enter counts one more worker for a saga name until leave is called, unless the name has its limit.
func (c *claimer) enter(name string) (leave func(), entered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.workers[name] >= c.maxPerName {
		return nil, false
	}
	return c.enterLocked(name), true
}

func (c *claimer) enterLocked(name string) (leave func()) {
	c.workers[name]++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.workers[name]--
	})
}

// next returns the queues to claim from, in order, and the instances to skip.
func (c *claimer) next() (queues []sagasql.SagaQueue, held []int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.polled) >= maxPollInterval {
		clear(c.floors)
		c.polled = time.Now()
	}
	c.first = (c.first + 1) % max(len(c.definitions), 1)
	for _, s := range slices.Concat(c.definitions[c.first:], c.definitions[:c.first]) {
		if c.workers[s.Name] >= c.maxPerName {
			continue
		}
		// With no free call slot, claiming an instance that waits for one would only send it to the
		// back of the queue.
		if len(s.slots) < cap(s.slots) {
			queues = append(queues, sagasql.SagaQueue{SagaVersion: s.version(), Starved: true, Floor: c.lowestFloor})
		}
		queues = append(queues, sagasql.SagaQueue{SagaVersion: s.version(), Floor: cmp.Or(c.floors[s.version()], c.lowestFloor)})
	}
	return queues, slices.Collect(maps.Keys(c.held))
}

func (c *claimer) setLowestFloor(floor time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lowestFloor = floor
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
		c.held[id]--
		if c.held[id] == 0 {
			delete(c.held, id)
		}
	})
}
