package main

import (
	"context"
	"errors"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/servers"
)

var programs registry[*servers.Process]

func init() {
	var names []string
	for _, p := range []struct{ name, database, command string }{
		{"reserve", reserveDB, "serve"}, {"sell", sellDB, "serve"}, {"worker", reserveDB, "run"}, {"payouts", sellDB, "serve"},
	} {
		names = append(names, p.name)
		programs.add(contestant{name: p.name, about: p.name + " " + p.command + ", with its default settings"},
			func(t *trial) (*servers.Process, error) { return t.program(p.name, p.database, p.command) })
	}
	define(&programs, workload{
		name: "idle", rank: 95, size: 20, long: true, once: true, contestants: names,
		compared: []metric{idleCPU}, bounds: goal{idleCPU: 1},
		about: "a program has nothing to do, and an operation is one second",
	}, idle)
}

// warmUp is how long a contestant runs before a quiet period is measured.
const warmUp = 5 * time.Second

func idle(ctx context.Context, t *trial, p *servers.Process) error {
	// This declares sell, so that the worker has a consumer to listen for.
	if _, err := openAmends(t, (*amendsShop).handleBatches); err != nil {
		return err
	}
	files, err := servers.TempDir("payouts")
	if err != nil {
		return err
	}
	t.atEnd(func() { _ = files.Remove() })
	p.Env = append(p.Env, "AMENDS_PAYOUTS_DIR="+files.Path)
	if err := startProgram(ctx, p); err != nil {
		return err
	}
	loop.Sleep(ctx, warmUp)

	var used, elapsed time.Duration
	err = t.measure(func() (time.Time, error) {
		start := time.Now()
		before, errBefore := processStat(p.PID())
		loop.Sleep(ctx, time.Duration(t.size)*time.Second)
		after, errAfter := processStat(p.PID())
		used, elapsed = cpuTime(after)-cpuTime(before), time.Since(start)
		return time.Now(), errors.Join(errBefore, errAfter, ctx.Err())
	})
	if err != nil {
		return err
	}
	// Only the program counts as Go here, and not the benchmark that watches it.
	f := t.result.Figures
	f[idleCPU], f[goCPU] = 100*used.Seconds()/elapsed.Seconds(), float64(used.Microseconds())/float64(t.size)
	f[cpu] = f[goCPU] + f[postgresCPU] + f[redisCPU]
	if !p.Ready(ctx) {
		return errors.New("the program is no longer ready")
	}
	return nil
}
