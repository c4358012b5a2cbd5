package main

import (
	"context"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/humanize"
)

type identityCommands struct {
	Show    showIdentityCommand    `cmd:"" help:"Show the database's identity, and whether it is a copy."`
	New     newIdentityCommand     `cmd:"" help:"Give a copy an identity of its own. The messages that it inherited go dead."`
	Recheck recheckIdentityCommand `cmd:"" help:"Have a copy listen for its original again, and replace it if it has stopped."`
}

// printIdentity connects, and prints the identity that get returns.
func (o output) printIdentity(ctx context.Context, env *cli.Env, get func(*admin.Client) (admin.Identity, error)) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	identity, err := get(client)
	if err != nil {
		return err
	}
	return o.print(env, identity, func(p *page) {
		p.field("Identity", identity.ID.String())
		p.field("State", identity.State)
		if identity.Dead > 0 {
			p.say("Marked %s dead, since the original sends them too. To compensate them here: worker messages revoke --state dead",
				humanize.Plural(identity.Dead, "inherited message"))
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
