package shop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

const (
	// callers is enough to fill the next batch while one commits.
	callers           = 2 * maxBatch
	flushTimeout      = 3 * time.Second
	verdictPoll       = 20 * time.Millisecond
	verdictsPerLookup = 500
)

type orderCommand struct {
	Product  string         `arg:"" help:"The product's name."`
	Amount   string         `arg:"" help:"How much of it each order takes."`
	Customer *string        `placeholder:"N" help:"The customer's number."`
	Count    string         `placeholder:"N" default:"1" help:"Place this many separate orders, in batches."`
	Deadline *time.Duration `placeholder:"30s" help:"Revoke each order that is not sold this long after it was placed."`
	Wait     bool           `help:"Wait for the verdicts, and print them."`

	order Order
	count int64
}

// AfterApply checks the arguments, once kong has found them all.
func (c *orderCommand) AfterApply() (err error) {
	c.order.Product = c.Product
	if err := checkProduct(c.Product); err != nil {
		return err
	}
	if c.order.Amount, err = parseAmount(c.Amount, 1); err != nil {
		return err
	}
	if c.Customer != nil {
		if c.order.Customer, err = parseCustomer(*c.Customer); err != nil {
			return err
		}
	}
	if c.Deadline != nil && *c.Deadline <= 0 {
		return errors.New("--deadline must be above zero")
	}
	c.count, err = parseWhole("--count", c.Count, 1, maxAmount)
	return err
}

func (c *orderCommand) Run(ctx context.Context, env *cli.Env) error {
	s, err := openReserveService(ctx, env)
	if err != nil {
		return err
	}
	s.orders.log = slog.New(slog.DiscardHandler) // The command prints each order itself.
	if c.Wait {
		return c.placeAndWait(ctx, s, env.Stdout)
	}
	err = c.placeAll(ctx, s, func(id uuid.UUID) error {
		_, err := fmt.Fprintln(env.Stdout, id)
		return err
	})

	flush, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := s.client.Outbox.Flush(flush); err != nil {
		s.log.Warn("could not publish; what was placed is safe, and reserve serve or the worker will send it", "error", err)
	}
	return err
}

// deadline is that of an order placed now.
func (c *orderCommand) deadline() time.Time {
	if c.Deadline == nil {
		return time.Time{}
	}
	return time.Now().Add(*c.Deadline)
}

// placeAll places the orders and calls report for each, one call at a time. It starts
// no more orders after the first refusal.
func (c *orderCommand) placeAll(ctx context.Context, s *reserveService, report func(uuid.UUID) error) error {
	var (
		mu   sync.Mutex
		done int64
	)
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	for n := int64(0); n < c.count && stopped.Err() == nil; n++ {
		group.Go(func() error {
			id, err := s.orders.Place(ctx, c.order, c.deadline())
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			done++
			return report(id)
		})
	}
	err := group.Wait()
	if err == nil && done < c.count {
		err = context.Cause(ctx)
	}
	if err != nil && c.count > 1 {
		return fmt.Errorf("placed %d of %d orders: %w", done, c.count, err)
	}
	return err
}

// placeAndWait relays and settles for as long as it waits, so that it needs
// only sell to be running.
func (c *orderCommand) placeAndWait(ctx context.Context, s *reserveService, w io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.client.Run(ctx) })
	group.Go(func() error {
		defer stop()
		var ids []uuid.UUID
		err := c.placeAll(ctx, s, func(id uuid.UUID) error {
			ids = append(ids, id)
			return nil
		})
		return errors.Join(err, s.printVerdicts(ctx, w, ids))
	})
	return group.Wait()
}

// printVerdicts prints a line for each order as it settles, in the order of ids. If it
// has to give up, it prints the rest as pending, so that no id is lost.
func (s *reserveService) printVerdicts(ctx context.Context, w io.Writer, ids []uuid.UUID) error {
	out := bufio.NewWriter(w)
	for len(ids) > 0 {
		settled, err := s.awaitSettled(ctx, ids[:min(len(ids), verdictsPerLookup)])
		if err != nil {
			for _, id := range ids {
				fmt.Fprintln(out, id, "pending")
			}
			return errors.Join(err, out.Flush())
		}
		for i, status := range settled {
			if status.Verdict == message.Applied {
				fmt.Fprintln(out, ids[i], "applied: sold")
			} else {
				fmt.Fprintln(out, ids[i], "rejected:", escape.Line(status.Reason))
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
		ids = ids[len(settled):]
	}
	return nil
}

// awaitSettled waits until the first order has settled. It returns the statuses up to
// the first order that has not.
func (s *reserveService) awaitSettled(ctx context.Context, ids []uuid.UUID) ([]outbox.Status, error) {
	for {
		statuses, err := s.client.Outbox.LookupMany(ctx, Consumer, ids)
		if i := slices.IndexFunc(statuses, func(status outbox.Status) bool { return !status.Settled }); i >= 0 {
			statuses = statuses[:i]
		}
		switch {
		case ctx.Err() != nil:
			return nil, fmt.Errorf("stopped waiting, but the orders stand: %w", context.Cause(ctx))
		case err != nil && !amends.IsOutage(err):
			return nil, err
		case errors.Is(s.client.Ready(), amends.ErrCopy):
			return nil, amends.ErrCopy
		case len(statuses) > 0:
			return statuses, nil
		}
		time.Sleep(verdictPoll)
	}
}
