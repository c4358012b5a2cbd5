package stack

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/internal/release"
	"github.com/amends/amends/internal/servers"
)

// Main parses args into a kong grammar and calls run, whose context ends on a
// signal. It returns the exit status: 0, 1 if run failed, or 2 for wrong use.
func Main[Grammar any](name, summary string, grammar *Grammar, args []string, run func(context.Context, *kong.Context) error) int {
	var flags struct {
		Version kong.VersionFlag `help:"Print the version."`
	}
	command, err := kong.Must(grammar,
		kong.Name(name), kong.Description(summary), kong.Embed(&flags), kong.Vars{"version": name + " " + release.Version()},
	).Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s (see %[1]s --help)\n", name, escape.Line(err.Error()))
		return 2
	}
	logging.Disable()
	servers.ClearPostgresEnv()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	command.BindTo(ctx, (*context.Context)(nil))
	if err := run(ctx, command); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return 1
	}
	return 0
}
