// Worker relays and resends the messages of one sending database, and has the
// commands that an operator needs. It contains no business code: all that it
// needs to know about a consumer is in the table amends.consumers.
package main

import (
	"context"
	"os"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
)

func main() { program().Main() }

func program() cli.Program {
	return cli.Program{
		Name:     "worker",
		Summary:  "Relays and resends the messages of one sending database, and lets an operator act on them.",
		Listen:   "127.0.0.1:8472",
		Commands: &commands{terminal: openTerminal()},
	}
}

type commands struct {
	Run       runCommand         `cmd:"" help:"Relay messages, run the scheduled jobs, and serve the console."`
	Resend    resendCommand      `cmd:"" help:"Send what is due and wait for the verdicts, once; for crontab."`
	Purge     purgeCommand       `cmd:"" help:"Delete what is past its retention, once."`
	Status    statusCommand      `cmd:"" help:"Say what is stuck, why, and what to do."`
	Trace     traceCommand       `cmd:"" help:"Follow a message, a correlation id or a key through every service."`
	Audit     auditCommand       `cmd:"" help:"Compare the history with the consumers' inboxes, as after a restore."`
	Messages  messagesCommands   `cmd:"" help:"Look at messages, and act on those that are stuck."`
	Sagas     sagasCommands      `cmd:"" help:"Look at sagas, and act on those that are stuck."`
	Consumers consumersCommands  `cmd:"" help:"Declare, route and pause consumers."`
	Schedules schedulesCommands  `cmd:"" help:"Add, pause and run recurring messages."`
	Identity  identityCommands   `cmd:"" help:"Show the database's identity, or give a copy its own."`
	Handlers  handlersCommands   `cmd:"" help:"Remove an OnApplied handler that is gone for good."`
	Actions   actionsCommand     `cmd:"" help:"List what operators have done, newest first."`
	Migrate   cli.MigrateCommand `cmd:"" help:"Create or update the engine's tables."`

	terminal terminal
}

// ProvideTerminal is how kong hands the terminal to a command that asks for it.
func (c *commands) ProvideTerminal() terminal { return c.terminal }

// newClient does no I/O.
func newClient(env *cli.Env, jobSchedules map[string]string) *admin.Client {
	config := admin.Config{Logger: env.Log, JobSchedules: jobSchedules}
	config.Transport, _ = env.Transport() // It is nil where Redis is not set.
	for _, peer := range env.Peers {
		config.Peers = append(config.Peers, admin.Peer(peer))
	}
	return admin.New(env.DB, config)
}

// connect checks the database and its tables, and returns a client for it.
func connect(ctx context.Context, env *cli.Env) (*admin.Client, error) {
	// A schedule that is not set stays unknown. Its default would be wrong for a job that crontab runs.
	schedules := map[string]string{"resend": os.Getenv("AMENDS_RESEND_SCHEDULE"), "purge": os.Getenv("AMENDS_PURGE_SCHEDULE")}
	return newClient(env, schedules), env.Connect(ctx)
}
