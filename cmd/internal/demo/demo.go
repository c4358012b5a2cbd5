// Package demo tells stories with the real programs on private servers. All
// that it shows is read from the databases, from Redis or from the apps'
// answers, and it leaves nothing behind.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/servers"
)

// commandLine has a subcommand for each story.
type commandLine struct {
	Orders ordersCommand `cmd:"" default:"withargs" help:"Follow orders from stock to sale while things break. The default."`

	Keep    bool             `help:"Afterwards, print the settings and keep everything running until Ctrl-C."`
	Pause   time.Duration    `default:"1s" help:"Time to read each step."`
	Version kong.VersionFlag `help:"Print the version."`
}

// Main tells the story that args name and returns the exit status: 0 if it
// ended well, 1 if it did not or was interrupted, and 2 for wrong use.
func Main(args []string) int {
	var cli commandLine
	build, _ := debug.ReadBuildInfo() // Every module build has it.
	command, err := kong.Must(&cli,
		kong.Name("demo"),
		kong.Description("Runs the apps on private servers, breaks things, and checks the books."),
		kong.Vars{"version": "demo " + build.Main.Version},
	).Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "demo: %s (see demo --help)\n", program.Printable(err.Error()))
		return 2
	}
	if err := cli.run(command); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		return 1
	}
	return 0
}

func (cli *commandLine) run(command *kong.Context) (err error) {
	logging.Disable()
	servers.ClearPostgresEnv()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	s := &stage{narrator: newNarrator(os.Stdout, cli.Pause)}
	defer func() { err = errors.Join(err, s.close()) }()
	if err = s.open(); err == nil {
		command.BindTo(ctx, (*context.Context)(nil))
		err = command.Run(s)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if s.invitation == nil {
		return err
	}
	if !cli.Keep {
		if err != nil {
			return fmt.Errorf("%w (--keep leaves the databases and logs to look at)", err)
		}
		s.say("To try it by hand: scripts/demo --keep")
		return nil
	}
	if err != nil {
		s.sayIn(red, "%v", err)
	}
	s.heading("Everything is still running. Ctrl-C ends it.")
	s.verbatim(s.invitation())
	<-ctx.Done()
	return err
}
