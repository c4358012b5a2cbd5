package main

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/servers"
)

func init() {
	shops.add(contestant{name: "amends-binaries", about: "worker run and sell serve, with their default settings and logs"},
		func(t *trial) (shop, error) {
			b, err := openBinaries(t)
			if err != nil {
				return nil, err
			}
			worker, err := t.program("worker", reserveDB, "run")
			b.services = append(b.services, worker)
			return b, err
		})

	shops.add(contestant{name: "amends-command", about: "reserve order --count 10000 --wait, and sell serve"},
		func(t *trial) (shop, error) {
			b, err := openBinaries(t)
			if err != nil {
				return nil, err
			}
			reserve, err := t.program("reserve", reserveDB, "order")
			return orderCommand{b, reserve}, err
		})
}

// program returns one of the binaries, not yet started. It is killed when the trial ends.
func (t *trial) program(name, database string, args ...string) (*servers.Process, error) {
	port, err := servers.FreePort()
	if err != nil {
		return nil, err
	}
	p := &servers.Process{
		Path: filepath.Join(t.bin, name), Args: args, Listen: servers.Addr(port),
		Env: []string{"AMENDS_DATABASE_URL=" + t.postgres.URL(database), "AMENDS_REDIS_URL=" + t.redis.URL()},
	}
	t.programs = append(t.programs, p)
	t.atEnd(p.Kill)
	return p, nil
}

func startProgram(ctx context.Context, p *servers.Process) error {
	if err := p.Start(); err != nil {
		return err
	}
	return p.WaitReady(ctx)
}

// binariesShop delivers with the real programs. Its clients never run, and only load the backlog.
type binariesShop struct {
	*amendsShop
	services []*servers.Process
}

func openBinaries(t *trial) (binariesShop, error) {
	loader, errLoader := openAmends(t, (*amendsShop).handleBatches)
	sell, errSell := t.program("sell", sellDB, "serve")
	return binariesShop{loader, []*servers.Process{sell}}, errors.Join(errLoader, errSell)
}

func (b binariesShop) start() error {
	for _, p := range b.services {
		if err := startProgram(b.trial.ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// orderCommand places all its orders with one run of reserve, which also relays them.
type orderCommand struct {
	binariesShop
	command *servers.Process
}

func (c orderCommand) placeAndWait(ctx context.Context, o shopapp.Order, count int) error {
	c.command.Args = append(c.command.Args, o.Product, strconv.FormatInt(o.Amount, 10), "--count", strconv.Itoa(count), "--wait")
	if err := c.command.Start(); err != nil {
		return err
	}
	return c.command.Wait(ctx)
}
