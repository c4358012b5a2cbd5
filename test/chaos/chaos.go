// Chaos holds the chaos command and its workloads. Package faults does
// the breaking.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/alecthomas/kong"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/chaos/faults"
)

// commandLine has a subcommand for each workload.
type commandLine struct {
	Orders ordersCommand `cmd:"" default:"withargs" help:"Orders from reserve to sell, with rejections, revokes and keys. The default."`

	Trip     tripCommand     `cmd:"" help:"The parallel saga of examples/trip, with full hotels, declines and missing approvals."`
	Checkout checkoutCommand `cmd:"" help:"The sagas of examples/checkout, with declines, lost replies and refunds."`

	Seed      *uint64       `placeholder:"N" help:"Fixes the schedule of faults. Drawn at random if not given."`
	Duration  time.Duration `default:"2m" help:"How long to go on breaking things."`
	Interval  time.Duration `default:"1.5s" help:"The mean time between faults."`
	Transport message.Mode  `default:"pubsub" enum:"pubsub,streams" help:"How frames travel: pubsub or streams."`
	Failover  bool          `help:"Give every server a standby, and add failovers."`
	Logs      string        `type:"path" placeholder:"DIR" help:"Keep the programs' logs in this directory."`
	JSON      bool          `help:"Print the report as JSON."`
}

func main() { os.Exit(runCommandLine(os.Args[1:])) }

// runCommandLine returns the exit status.
func runCommandLine(args []string) int {
	return stack.Main("chaos", "Runs the apps on private servers under random faults, and checks the books for each message.",
		new(commandLine), args, func(_ context.Context, command *kong.Context) error { return command.Run() })
}

// Validate is called by kong.
func (cli *commandLine) Validate() error {
	if cli.Duration < time.Second || cli.Duration > time.Hour {
		return errors.New("--duration must be from 1s to 1h")
	}
	if cli.Interval < time.Second {
		return errors.New("--interval must be at least 1s")
	}
	return nil
}

type ordersCommand struct {
	Orders int64 `placeholder:"N" help:"Also order in bulk, and end once N orders are accepted. --duration is then the time limit."`
}

// maxOrders limits the checker's memory, which holds every record of every order.
const maxOrders = 5_000_000

// Validate is called by kong.
func (c ordersCommand) Validate() error {
	if c.Orders < 0 || c.Orders > maxOrders {
		return fmt.Errorf("--orders must be from 0 to %d", maxOrders)
	}
	return nil
}

func (c ordersCommand) Run(ctx context.Context, cli *commandLine) error {
	s := &shop{target: c.Orders}
	if c.Orders > 0 {
		var reporting sync.WaitGroup
		defer reporting.Wait()
		running, stop := context.WithCancel(ctx)
		defer stop()
		reporting.Go(func() {
			for loop.Sleep(running, 10*time.Second) {
				fmt.Fprintf(os.Stderr, "%d of %d orders are accepted\n", s.accepted.Load(), c.Orders)
			}
		})
	}
	if err := cli.run(ctx, s); err != nil {
		return err
	}
	if accepted := s.accepted.Load(); accepted < c.Orders {
		return fmt.Errorf("only %d of %d orders were accepted in %s; give a longer --duration", accepted, c.Orders, cli.Duration)
	}
	return nil
}

func (cli *commandLine) seed() uint64 {
	if cli.Seed == nil {
		cli.Seed = new(rand.Uint64N(1_000_000))
	}
	return *cli.Seed
}

func (cli *commandLine) run(ctx context.Context, work faults.Workload) error {
	report, err := faults.Run(ctx, faults.Config{
		Seed: cli.seed(), Duration: cli.Duration, Interval: cli.Interval, Mode: cli.Transport, Failover: cli.Failover,
		Logs: cli.Logs, Progress: log.New(os.Stderr, "", 0),
	}, work)
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	case cli.JSON:
		err = json.NewEncoder(os.Stdout).Encode(report)
	default:
		_, err = fmt.Print(report)
	}
	if err == nil && len(report.Violations) > 0 {
		return fmt.Errorf("the books are wrong; adding --seed %d --logs DIR repeats the faults and keeps the logs", report.Seed)
	}
	if missed := report.MissedPaths(); err == nil && missed != nil {
		return fmt.Errorf("the run never reached the rare paths %q, so it has not tested them", missed)
	}
	return err
}
