// Package cli is the part of starting and stopping that every command
// shares: the command line, settings, connections, migrations, health checks,
// signals and the exit status.
package cli

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"
	_ "time/tzdata" // A schedule or a calendar may name a zone that the host lacks.
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
	"github.com/redis/go-redis/v9/logging"

	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/internal/release"
	"github.com/amends/amends/sql/schema"
)

const (
	exitFailed = 1
	exitUsage  = 2

	// exitMargin is how long past AMENDS_SHUTDOWN_TIMEOUT a command may take to
	// clean up after a signal.
	exitMargin = 3 * time.Second
)

// A Program describes one binary.
type Program struct {
	Name, Summary string
	// Commands points to a kong grammar. A command's Run method may take a
	// context.Context, which ends on SIGINT or SIGTERM, and an [*Env].
	Commands any
	// Listen is the default for AMENDS_LISTEN.
	Listen string
	// Migrate and Check, if set, do for the program's own tables what
	// [schema.Migrate] and [schema.Check] do for the engine's.
	Migrate, Check func(context.Context, *sql.DB) error
	// SQL goes with them, and is like [schema.SQL].
	SQL func(after int64) (string, error)
}

// Main runs the command that the arguments name, and exits: with 0 when it is
// done, 1 when it failed, and 2 when an argument or a setting is wrong.
func (p Program) Main() {
	logging.Disable() // The engine reports each outage once; go-redis would for every dial.

	cli, err := p.parse(os.Args[1:])
	if err != nil {
		p.exit(exitUsage, fmt.Errorf("%w (see %s --help)", err, p.Name))
	}
	err = p.run(cli)
	_, badSetting := errors.AsType[*settings.Error](err)
	_, badArgument := errors.AsType[*UsageError](err)
	if badSetting || badArgument {
		p.exit(exitUsage, err)
	}
	if errors.Is(err, schema.ErrTooOld) || pq.As(err, pqerror.UndefinedTable) != nil {
		err = fmt.Errorf("%w; check AMENDS_DATABASE_URL, or run %s migrate", err, p.Name)
	}
	if err != nil {
		p.exit(exitFailed, err)
	}
}

func (p Program) parse(args []string) (*kong.Context, error) {
	for _, arg := range args {
		// kong would replace the invalid bytes, and so silently change a name.
		if !utf8.ValidString(arg) {
			return nil, fmt.Errorf("the argument %q is not UTF-8", arg)
		}
	}
	var flags struct {
		Version kong.VersionFlag `help:"Print the version."`
	}
	cli, err := kong.Must(p.Commands,
		kong.Name(p.Name),
		kong.Description(p.Summary+"\n\nSet AMENDS_DATABASE_URL and AMENDS_REDIS_URL first. docs/settings.md lists every setting."),
		kong.Embed(&flags),
		kong.Vars{"version": p.Name + " " + release.Version()},
	).Parse(args)
	if err != nil && negativeNumber.MatchString(err.Error()) {
		return nil, errors.New("an amount cannot be negative")
	}
	return cli, err
}

// negativeNumber is how kong reports an argument such as -1.
var negativeNumber = regexp.MustCompile(`^unknown flag -\d`)

func (p Program) run(cli *kong.Context) error {
	if migrate, ok := printRequest(cli.Selected().Target.Interface()); ok {
		// It needs no settings.
		return p.printMigrations(os.Stdout, migrate.After)
	}
	env, err := newEnv(p)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cli.BindTo(ctx, (*context.Context)(nil))

	done := make(chan error, 1)
	go func() {
		defer close(done)
		defer env.close()
		done <- cli.Run(env)
	}()
	return await(ctx, stop, done, time.Duration(env.Settings.ShutdownTimeout)+exitMargin)
}

// await returns the command's error once it has cleaned up. After a signal it
// waits only so long, since a frozen server can hold a statement for longer.
// Exiting then is as safe as a crash.
func await(ctx context.Context, restoreSignals func(), done <-chan error, grace time.Duration) error {
	var (
		result    error
		signalled = ctx.Done()
		deadline  <-chan time.Time
	)
	for {
		select {
		case err, open := <-done:
			if !open {
				return result
			}
			result = err
		case <-signalled:
			restoreSignals() // A second signal kills at once.
			signalled, deadline = nil, time.After(grace)
		case <-deadline:
			return fmt.Errorf("stopped after waiting %s for the work in progress; what was not committed is rolled back", grace)
		}
	}
}

func (p Program) exit(status int, err error) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", p.Name, escape.Line(strings.ReplaceAll(err.Error(), "\n", "; ")))
	os.Exit(status)
}
