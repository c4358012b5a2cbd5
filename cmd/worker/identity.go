package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

type identityCommands struct {
	Show    showIdentityCommand    `cmd:"" help:"Show the database's identity, and whether it is a copy."`
	New     newIdentityCommand     `cmd:"" help:"Give a copy an identity of its own. The messages that it inherited go dead."`
	Recheck recheckIdentityCommand `cmd:"" help:"Have a copy listen for its original again, and replace it if it has stopped."`
}

// printIdentity connects, and prints the identity that get returns.
func (o output) printIdentity(ctx context.Context, env *cli.Env, get func(*admin.Client) (admin.Identity, error)) error {
	desk, err := openDesk(ctx, env)
	if err != nil {
		return err
	}
	identity, err := get(desk)
	if err != nil {
		return err
	}
	return o.print(env, identity, func(p *page) {
		p.field("Identity", identity.ID.String())
		p.field("State", identity.State)
		if identity.Dead > 0 {
			p.say("Marked %s dead, since the original sends them too. To compensate them here: worker messages revoke --state dead",
				admin.Plural(identity.Dead, "inherited message"))
		}
	})
}

type showIdentityCommand struct{ output }

func (c showIdentityCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.printIdentity(ctx, env, func(d *admin.Client) (admin.Identity, error) { return d.Identity(ctx) })
}

type newIdentityCommand struct {
	Force bool `help:"Do it though the database is not known to be a copy, as for a physical snapshot."`
	signature
	output
}

func (c newIdentityCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.printIdentity(ctx, env, func(d *admin.Client) (admin.Identity, error) { return d.RenewIdentity(ctx, c.Force, c.signed()) })
}

type recheckIdentityCommand struct {
	signature
	output
}

func (c recheckIdentityCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.printIdentity(ctx, env, func(d *admin.Client) (admin.Identity, error) { return d.RecheckIdentity(ctx, c.signed()) })
}

type pairCommand struct {
	subject
	With  uuid.UUID `placeholder:"IDENTITY" help:"What 'worker identity show' prints on the consumer's database. The default is the next one that answers."`
	Force bool      `help:"Do it though sent messages have no verdict, and so may be applied by both databases."`
}

func (c pairCommand) Run(ctx context.Context, env *cli.Env) error {
	detail := strings.TrimSpace(flagText("with", c.With) + flagText("force", c.Force))
	return c.change(ctx, env, "pair", detail, func(tx *pg.Tx, consumer string) error {
		if _, err := outboxsql.LockPairing(ctx, tx, consumer); err != nil {
			return err
		}
		sent, err := outboxsql.CountSentUndecided(ctx, tx, consumer)
		if err != nil {
			return err
		}
		if sent > 0 && !c.Force {
			return misuse("--force", fmt.Errorf("needed, as there is no verdict on %s. The previous database may have applied what the next would apply again",
				admin.Plural(sent, "sent message")))
		}
		if _, err := outboxsql.ReleaseUnanswered(ctx, tx, consumer); err != nil {
			return err
		}
		return outboxsql.SetPairing(ctx, tx, consumer, c.With)
	})
}
