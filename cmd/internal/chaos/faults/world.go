package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/cmd/internal/lab"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/message"
)

// replicas is how many processes run each program.
const replicas = 2

// A World is the servers and processes of one run. All that a workload starts
// through it gets broken.
type World struct {
	lab      *lab.Lab
	mode     message.Mode
	redisURL string
	meddler  *meddler
	apps     []*app
	faults   []fault
}

func (w *World) startRedis() error {
	server, err := w.lab.StartRedis()
	if err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), MaxRetries: -1, DialerRetries: 1, ReadTimeout: 2 * longestFreeze})
	w.lab.OnClose(client.Close)
	w.meddler = &meddler{redis: client}
	addr, err := w.interpose("Redis", server.Addr(), w.meddler.forward)
	w.redisURL = "redis://" + addr

	kill := func() error {
		server.Kill()
		return nil
	}
	flush := func() error {
		// Not through client, whose pool may hold connections to a Redis that is gone.
		fresh := redis.NewClient(&redis.Options{Addr: server.Addr()})
		return errors.Join(fresh.FlushAll(context.Background()).Err(), fresh.Close())
	}
	w.faults = append(w.faults,
		fault{restartRedis, "Redis", kill, server.Start},
		fault{flushRedis, "Redis", flush, nil},
		fault{freezeServer, "Redis", server.Freeze, server.Thaw})
	return err
}

// interpose starts a proxy before a server, and returns its address.
func (w *World) interpose(target, server string, forward forwarder) (string, error) {
	p, err := startProxy(server, forward)
	if err != nil {
		return "", err
	}
	w.lab.OnClose(p.close)
	w.faults = append(w.faults, fault{cutConnections, target, p.cut, nil})
	return p.addr(), nil
}

// Database creates a database on a server of its own. Its URL leads through a
// proxy; its pool goes straight there, and fails only when the server does.
func (w *World) Database(ctx context.Context, name string) (lab.Database, error) {
	pg, err := w.lab.StartPostgres()
	if err != nil {
		return lab.Database{}, err
	}
	db, err := w.lab.CreateDatabase(ctx, pg, name)
	if err != nil {
		return db, err
	}
	target := name + "'s PostgreSQL"
	w.faults = append(w.faults, fault{crashPostgres, target, pg.Crash, pg.Start}, fault{freezeServer, target, pg.Freeze, pg.Thaw})
	addr, err := w.interpose(target, pg.Addr(), verbatim)
	db.URL = strings.Replace(db.URL, pg.Addr(), addr, 1)
	return db, err
}

// Serve runs two processes of a program's command, with its other settings in
// env. It returns their HTTP addresses once they are ready.
func (w *World) Serve(ctx context.Context, program, command string, db lab.Database, env ...string) (addrs []string, err error) {
	env = append([]string{"AMENDS_TRANSPORT=" + string(w.mode)}, env...)
	for i := range replicas {
		p, err := w.lab.Serve(program, command, db, w.redisURL, env...)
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

// retire stops the apps, which must all have recovered and must exit cleanly.
func (w *World) retire(ctx context.Context) (violations []Violation) {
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
			violations = append(violations, Violation{Broken, a.name, errs[i].Error()})
		}
	}
	return violations
}
