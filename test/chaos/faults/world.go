package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/message"
)

// replicas is how many processes run each program.
const replicas = 2

// A World is the servers and processes of one run. All that a workload starts
// through it gets broken.
type World struct {
	stack       *stack.Stack
	mode        message.Mode
	redisURL    string
	frameFaults *frameFaults
	apps        []*app
	faults      []fault
	// pools are the workload's own, one for each database.
	pools []*sql.DB

	failover  bool
	failovers []fault
}

// HasFailovers reports whether the run has standbys, which commits wait for.
func (w *World) HasFailovers() bool { return w.failover }

// SetFrameOdds makes each of the four frame faults affect one in odds frames.
func (w *World) SetFrameOdds(odds int) {
	w.frameFaults.mu.Lock()
	defer w.frameFaults.mu.Unlock()
	w.frameFaults.odds = odds
}

// startProxies starts two proxies before a server: one for the programs, which gets
// cut, and one for the run's own connections.
func (w *World) startProxies(target, server string, forward forwarder) (programs, own *proxy, err error) {
	if programs, err = startProxy(server, forward); err != nil {
		return nil, nil, err
	}
	w.stack.OnClose(programs.close)
	if own, err = startProxy(server, verbatim); err != nil {
		return nil, nil, err
	}
	w.stack.OnClose(own.close)
	w.faults = append(w.faults, fault{cutConnections, target, programs.cut, nil})
	return programs, own, nil
}

// Serve runs two processes of a program's command, with its other settings in
// env. It returns their HTTP addresses once they are ready.
func (w *World) Serve(ctx context.Context, program, command string, db stack.Database, env ...string) (addrs []string, err error) {
	env = append([]string{"AMENDS_TRANSPORT=" + string(w.mode)}, env...)
	for i := range replicas {
		p, err := w.stack.Serve(program, command, db, w.redisURL, env...)
		if err != nil {
			return nil, err
		}
		a := &app{Process: p, name: fmt.Sprintf("%s %s %d", program, command, i+1)}
		w.apps = append(w.apps, a)
		w.faults = append(w.faults, fault{killProcess, a.name, a.kill, a.Start}, fault{freezeProcess, a.name, a.Freeze, a.Thaw})
		addrs = append(addrs, p.Listen)
	}
	for _, a := range w.apps[len(w.apps)-replicas:] {
		err = errors.Join(err, a.WaitReady(ctx))
	}
	return addrs, err
}

// An app is one process of a program. No fault is a reason for it to exit.
type app struct {
	*servers.Process
	name string
}

func (a *app) kill() error {
	if !a.Running() {
		return errors.Join(errors.New("it had exited by itself"), a.Wait(context.Background()))
	}
	a.Kill()
	return nil
}

// stopApps stops the apps, which must all have recovered and must exit cleanly.
func (w *World) stopApps(ctx context.Context) (violations []stack.Violation) {
	errs := make([]error, len(w.apps))
	var stopping sync.WaitGroup
	for i, a := range w.apps {
		stopping.Go(func() { errs[i] = errors.Join(a.WaitReady(ctx), a.Stop()) })
	}
	stopping.Wait()
	for i, a := range w.apps {
		// A run that is killed never gets to report a race in its exit status.
		if _, race, found := strings.Cut(a.Log(), "WARNING: DATA RACE"); found {
			errs[i] = errors.Join(errs[i], fmt.Errorf("data race: %.2000s", race))
		}
		if errs[i] != nil {
			violations = append(violations, stack.Violation{Harm: stack.Broken, Subject: a.name, Detail: errs[i].Error()})
		}
	}
	return violations
}
