// Demo runs scenarios with the real programs on private servers. All
// that it shows is read from the databases, from Redis or from the apps'
// answers, and it leaves nothing behind.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/amends/amends/internal/stack"
)

// commandLine has a subcommand for each scenario.
type commandLine struct {
	Orders ordersCommand `cmd:"" default:"withargs" help:"Follow orders from stock to sale while things break. The default."`

	Checkout checkoutCommand `cmd:"" help:"Follow sagas through a success, a decline and a crash."`
	Trip     tripCommand     `cmd:"" help:"Follow a saga with parallel steps through a success, a full hotel and a crash."`
	Payouts  payoutsCommand  `cmd:"" help:"Play a day of payments, with a crash during the export, and show the bank file."`

	Keep  bool          `help:"Afterwards, print the settings and the console's address, and keep everything running until Ctrl-C."`
	Pause time.Duration `default:"1s" help:"Time to read each step."`
}

func main() { os.Exit(runCommandLine(os.Args[1:])) }

// runCommandLine returns the exit status.
func runCommandLine(args []string) int {
	var cli commandLine
	return stack.Main("demo", "Runs the apps on private servers, breaks things, and checks the books.", &cli, args, cli.run)
}

func (cli *commandLine) run(ctx context.Context, command *kong.Context) (err error) {
	s := &stage{out: newNarrator(os.Stdout, cli.Pause)}
	defer func() { err = errors.Join(err, s.close()) }()
	if err = s.open(); err == nil {
		err = command.Run(s)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if s.instructions == nil {
		return err
	}
	if !cli.Keep {
		if err != nil {
			return fmt.Errorf("%w (--keep leaves the databases and logs to look at)", err)
		}
		s.out.say("To try it by hand, run it again with --keep")
		return nil
	}
	if err != nil {
		s.out.sayIn(red, "%v", err)
	}
	s.out.heading("Everything is still running. Ctrl-C ends it.")
	s.out.verbatim(s.instructions())
	return errors.Join(err, s.showConsole(ctx))
}
