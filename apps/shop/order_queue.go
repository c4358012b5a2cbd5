package shop

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxBatch limits how many orders share a transaction.
const maxBatch = 256

// A queue collects the requests that wait at the same moment into batches. It has no
// goroutine: the first caller that finds it idle runs the batch for all who wait.
// Requests that arrive meanwhile form the next batch.
type queue struct {
	running chan struct{} // holds a value while a batch runs

	mu      sync.Mutex
	waiting []*request
}

func newQueue() *queue { return &queue{running: make(chan struct{}, 1)} }

// A batchFunc calls take once, and answers the requests that take returns. It calls
// take as late as it can, so that more requests join the batch.
type batchFunc func(take func() []*request)

// submit returns once some caller has answered r, or r has expired in the queue.
func (q *queue) submit(r *request, run batchFunc) {
	r.answer, r.err = answer{}, nil
	r.done = make(chan struct{})
	q.mu.Lock()
	q.waiting = append(q.waiting, r)
	q.mu.Unlock()

	expired := time.After(time.Until(r.expiry))
	for {
		select {
		case <-r.done:
			return
		case q.running <- struct{}{}:
			q.runBatch(r, run)
		case <-expired:
			if q.remove(r) {
				r.err = context.DeadlineExceeded
				return
			}
		}
	}
}

// runBatch runs the next batch, unless the caller's own request is already answered.
func (q *queue) runBatch(own *request, run batchFunc) {
	defer func() { <-q.running }()
	select {
	case <-own.done:
		return
	default:
	}
	var batch []*request
	run(func() []*request {
		q.mu.Lock()
		defer q.mu.Unlock()
		n := min(len(q.waiting), maxBatch)
		batch, q.waiting = q.waiting[:n:n], q.waiting[n:]
		return batch
	})
	for _, r := range batch {
		close(r.done)
	}
}

// remove reports false if r is in a running batch. Its caller must then wait for the answer.
func (q *queue) remove(r *request) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, r)
	if i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	return i >= 0
}

// productQueues has a queue for each locked product that some request waits for.
type productQueues struct {
	mu     sync.Mutex
	queues map[string]*queue
	users  map[string]int
}

func (p *productQueues) submit(r *request, run batchFunc) {
	product := r.order.Product
	p.mu.Lock()
	if p.users[product] == 0 {
		p.queues[product] = newQueue()
	}
	p.users[product]++
	q := p.queues[product]
	p.mu.Unlock()

	q.submit(r, run)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.users[product]--
	if p.users[product] == 0 {
		delete(p.users, product)
		delete(p.queues, product)
	}
}
