// Package faults runs a workload on real processes while it breaks them, their
// servers and the frames between them. It knows nothing of what they do: a
// [Workload] starts them, gives them work and checks their books.
package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/message"
)

// stuckAfter is how long a backlog may fail to shrink before it counts as stuck.
const stuckAfter = time.Minute

// A Workload is some services, the work that they get, and their books.
type Workload interface {
	// Open starts the services in w, for work that will last duration.
	Open(ctx context.Context, w *World, duration time.Duration) error
	// Drive gives them steady work until ctx ends, whatever fails meanwhile.
	// If it returns sooner, the faults end too.
	Drive(ctx context.Context, random *rand.Rand)
	// Backlog counts the work that is not finished.
	Backlog(ctx context.Context) (int, error)
	// Check reads the books, once the services have stopped.
	Check(ctx context.Context) ([]Total, []stack.Violation, error)
	// RarePaths counts the messages on each rare path that the work is meant to reach.
	RarePaths(ctx context.Context, traffic *Traffic) ([]Total, error)
}

// Config describes a run.
type Config struct {
	// Seed fixes the schedule of faults. It cannot fix how the processes race.
	Seed     uint64
	Duration time.Duration
	// Interval is the mean time between faults, or zero for the default.
	Interval time.Duration
	Mode     message.Mode
	// Failover gives every server a standby, and adds failovers. The run lasts
	// longer than Duration if one of each takes longer.
	Failover bool
	// Bin and Logs are those of [stack.Stack].
	Bin, Logs string
	// Progress is told of each step and each fault.
	Progress *log.Logger
}

// Each use of the seed has a stream of its own, so that none disturbs another.
const (
	scheduleStream = iota
	framesStream
	workStream
	failoverStream
)

func (c Config) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(c.Seed, stream)) }

// Run takes a workload through faults, lets it recover, and checks it. An error
// means that the run could not be finished; wrong books are in the report.
func Run(ctx context.Context, c Config, work Workload) (r Report, err error) {
	w := &World{stack: &stack.Stack{Bin: c.Bin, Logs: c.Logs}, mode: c.Mode, failover: c.Failover}
	defer func() { err = errors.Join(err, w.stack.Close()) }()
	r = Report{Seed: c.Seed, Transport: c.Mode}

	c.Progress.Printf("Starting the servers and programs: seed %d, %s, %s", c.Seed, c.Mode, c.Duration)
	if err := w.startRedis(); err != nil {
		return r, err
	}
	if err := work.Open(ctx, w, c.Duration); err != nil {
		return r, err
	}
	var planned []plannedFault
	planned, c.Duration = w.schedule(c)
	w.frameFaults.start(c.random(framesStream))
	began := time.Now()
	r.Faults, err = driveWithFaults(ctx, c, work, planned)
	r.Seconds = min(time.Since(began), c.Duration).Round(100 * time.Millisecond).Seconds()
	r.Frames = w.frameFaults.stop()
	if err != nil {
		return r, err
	}

	c.Progress.Print("Everything is repaired. Waiting for the work to finish")
	repaired := time.Now()
	w.closeIdleConns()
	first, left, err := drain(ctx, work)
	if err != nil {
		return r, err
	}
	r.Backlog = first
	r.RecoverySeconds = time.Since(repaired).Round(100 * time.Millisecond).Seconds()
	broken := w.stopApps(ctx)
	if left == 0 && len(broken) == 0 {
		if broken, err = finishLateWork(ctx, w, work); err != nil {
			return r, err
		}
	}
	traffic := &w.frameFaults.traffic
	if r.RarePaths, err = work.RarePaths(ctx, traffic); err != nil {
		return r, fmt.Errorf("count the rare paths: %w", err)
	}
	r.RarePaths = append(r.RarePaths, Total{Name: "duplicates answered", Count: traffic.duplicatesAnswered()})
	r.Totals, r.Violations, err = work.Check(ctx)
	r.Violations = append(append([]stack.Violation{}, broken...), r.Violations...)
	return r, err
}

// schedule returns the run's faults in the order of their times, and its duration.
func (w *World) schedule(c Config) ([]plannedFault, time.Duration) {
	interval := cmp.Or(c.Interval, faultInterval)
	if !c.Failover {
		return plan(c.random(scheduleStream), w.faults, interval, c.Duration), c.Duration
	}
	planned, length := planFailovers(c.random(failoverStream), w.failovers, c.Duration)
	planned = append(planned, plan(c.random(scheduleStream), w.faults, interval, length-failoverInterval)...)
	slices.SortStableFunc(planned, func(a, b plannedFault) int { return cmp.Compare(a.at, b.at) })
	return planned, length
}

// driveWithFaults drives the work for the run's duration, and until the last fault is
// repaired. It counts the faults that began before the work ended.
func driveWithFaults(ctx context.Context, c Config, work Workload, planned []plannedFault) (map[Kind]int, error) {
	var driving sync.WaitGroup
	defer driving.Wait()
	working, stop := context.WithCancel(ctx)
	defer stop()
	driving.Go(func() {
		defer stop()
		work.Drive(working, c.random(workStream))
	})

	end := time.Now().Add(c.Duration)
	var mu sync.Mutex
	begun := map[Kind]int{}
	err := injectAll(working, planned, func(b plannedFault) {
		c.Progress.Print(b)
		mu.Lock()
		defer mu.Unlock()
		begun[b.kind]++
	})
	if err != nil {
		return begun, err
	}
	loop.Sleep(working, time.Until(end))
	return begun, ctx.Err()
}

// finishLateWork runs the stopped apps once more if there is a backlog again. A request that
// its caller gave up on can commit after the backlog was seen empty.
func finishLateWork(ctx context.Context, w *World, work Workload) ([]stack.Violation, error) {
	if n, err := work.Backlog(ctx); err == nil && n == 0 {
		return nil, nil
	}
	for _, a := range w.apps {
		if err := a.Start(); err != nil {
			return nil, err
		}
	}
	if _, _, err := drain(ctx, work); err != nil {
		return nil, err
	}
	return w.stopApps(ctx), nil
}

// drain waits until the backlog is gone, or has stopped shrinking, and returns
// what it was at first and the least that it was.
func drain(ctx context.Context, work Workload) (first, least int, err error) {
	least = -1
	shrank := time.Now()
	for {
		// The first tries can meet a server that is still recovering.
		n, err := work.Backlog(ctx)
		if err == nil && least < 0 {
			first = n
		}
		if err == nil && (least < 0 || n < least) {
			least, shrank = n, time.Now()
		}
		if least == 0 || time.Since(shrank) > stuckAfter || !loop.Sleep(ctx, 100*time.Millisecond) {
			if err != nil {
				return first, least, fmt.Errorf("count the backlog: %w", err)
			}
			return first, least, ctx.Err()
		}
	}
}
