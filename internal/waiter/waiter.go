// Package waiter lets many goroutines wait for rows to change, at the cost of one poll.
// Nothing runs while nobody waits.
package waiter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

const (
	// pollInterval is how often all rows are read, to see what other processes have changed.
	pollInterval = 100 * time.Millisecond
	// minReadInterval lets waiters that arrive together share a read.
	minReadInterval = 2 * time.Millisecond
)

// A Poller reads the rows of type V that are waited for, by their keys.
type Poller[K comparable, V any] struct {
	read     func(context.Context, []K) (map[K]V, error)
	notFound error

	mu      sync.Mutex
	waiters map[K][]*waiter[V]
	// changed has the keys to read before the next poll.
	changed map[K]bool
	// busy is closed while anyone waits.
	busy chan struct{}
	// wake and stop control the polling goroutine, which the last waiter stops.
	wake loop.Signal
	stop context.CancelFunc
}

type waiter[V any] struct {
	ended  func(V) bool
	answer chan answer[V]
}

type answer[V any] struct {
	row V
	err error
}

// New returns a Poller. A wait for a key that read leaves out fails with notFound.
func New[K comparable, V any](read func(context.Context, []K) (map[K]V, error), notFound error) *Poller[K, V] {
	return &Poller[K, V]{read: read, notFound: notFound, waiters: map[K][]*waiter[V]{}, changed: map[K]bool{}, busy: make(chan struct{})}
}

// Wait returns the row of key once ended is true of it. It waits through outages.
func (p *Poller[K, V]) Wait(ctx context.Context, key K, ended func(V) bool) (row V, err error) {
	w := &waiter[V]{ended: ended, answer: make(chan answer[V], 1)}
	p.add(key, w)
	defer p.remove(key, w)
	select {
	case a := <-w.answer:
		return a.row, a.err
	case <-ctx.Done():
		return row, ctx.Err()
	}
}

// Changed says that this process has committed a change to the row of key.
func (p *Poller[K, V]) Changed(key K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiters[key]) > 0 {
		p.changed[key] = true
		p.wake.Wake()
	}
}

// Busy returns a channel that is closed as soon as anyone waits.
func (p *Poller[K, V]) Busy() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.busy
}

func (p *Poller[K, V]) add(key K, w *waiter[V]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiters) == 0 {
		ctx, stop := context.WithCancel(context.Background())
		p.wake, p.stop = loop.NewSignal(), stop
		close(p.busy)
		go p.poll(ctx, p.wake)
	}
	p.waiters[key] = append(p.waiters[key], w)
	p.changed[key] = true
	p.wake.Wake()
}

func (p *Poller[K, V]) remove(key K, w *waiter[V]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters[key] = slices.DeleteFunc(p.waiters[key], func(other *waiter[V]) bool { return other == w })
	if len(p.waiters[key]) == 0 {
		delete(p.waiters, key)
		delete(p.changed, key)
	}
	if len(p.waiters) == 0 {
		p.stop()
		p.busy = make(chan struct{})
	}
}

func (p *Poller[K, V]) poll(ctx context.Context, wake loop.Signal) {
	next := time.Now().Add(pollInterval)
	for wake.Wait(ctx, time.Until(next)) {
		all := !time.Now().Before(next)
		if batch := p.take(ctx, all); len(batch) > 0 {
			p.check(ctx, batch)
		}
		if all {
			next = time.Now().Add(pollInterval)
		}
		loop.Sleep(ctx, minReadInterval)
	}
}

// take returns the waiters that the next read is for. One that arrives during the read
// must not get its answer: the row may have been committed after the read began.
func (p *Poller[K, V]) take(ctx context.Context, all bool) map[K][]*waiter[V] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return nil // The keys belong to a newer goroutine.
	}
	keys := maps.Keys(p.changed)
	if all {
		keys = maps.Keys(p.waiters)
	}
	batch := map[K][]*waiter[V]{}
	for key := range keys {
		batch[key] = slices.Clone(p.waiters[key])
	}
	clear(p.changed)
	return batch
}

// check reads the rows of a batch, and answers the waits that have ended.
func (p *Poller[K, V]) check(ctx context.Context, batch map[K][]*waiter[V]) {
	rows, err := p.read(ctx, slices.Collect(maps.Keys(batch)))
	if ctx.Err() != nil || pg.Transient(err) {
		return
	}
	for key, waiters := range batch {
		if err != nil && len(batch) > 1 {
			// One key may be the cause, and must not fail the others.
			p.check(ctx, map[K][]*waiter[V]{key: waiters})
			continue
		}
		row, found := rows[key]
		a := answer[V]{row, err}
		if err == nil && !found {
			a.err = p.notFound
		}
		for _, w := range waiters {
			if a.err != nil || w.ended(row) {
				w.offer(a)
			}
		}
	}
}

// offer keeps only the first answer.
func (w *waiter[V]) offer(a answer[V]) {
	select {
	case w.answer <- a:
	default:
	}
}
