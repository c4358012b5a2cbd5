package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/pg"
)

// conflictLifetime is how long a conflict with another database stays a finding
// after a process last recorded it.
const conflictLifetime = time.Minute

func (f *facts) readIdentity(ctx context.Context, tx *pg.Tx) (err error) {
	if f.identity, err = identitysql.ReadIdentity(ctx, tx); err != nil {
		return err
	}
	f.conflicts, err = identitysql.ReadIdentityConflicts(ctx, tx)
	return err
}

func (f *facts) recent(t time.Time) bool { return f.now.Sub(t) < conflictLifetime }

// ownIdentity finds what keeps this database from using its identity, or from being
// the only one that does.
func (d *diagnosis) ownIdentity() {
	switch {
	case d.identity.IsCopy():
		d.find("copy", true, "worker identity new",
			"This database is a copy: it detected its original at %s, so it relays and answers nothing. "+
				"If it replaces the original, stop that and run `worker identity recheck`. Otherwise give it an identity of its own.",
			humanize.Stamp(d.identity.CopyTime))
	case d.identity.Moved:
		d.find("moved", false, "worker run",
			"This database was restored or moved. A process on it listens ten seconds for the original, and then goes on. If none runs, start one.")
	case d.recent(d.conflicts.DuplicateTime):
		d.find("duplicate", true, "worker identity show",
			"Two live databases have the identity %s, as after a snapshot or a split failover. Messages can be lost or doubled. "+
				"Stop the wrong one. To keep it as a copy, run `worker identity new --force` on it.", d.identity.ID)
	}
	if d.recent(d.conflicts.RefusedTime) {
		refused := d.conflicts.Refused
		d.subject = Finding{Consumer: refused.Consumer}
		d.find("refused", true, "worker identity show",
			"This database refuses messages for %s: their sender %s is paired with another database, %s. "+
				"Give this one a namespace of its own, or on the sender run `worker consumers pair %s --with %s`.",
			refused.Consumer, refused.Source, refused.Recipient, shellWord(refused.Consumer), d.identity.ID)
		d.subject = Finding{}
	}
}

// otherDatabase reports whether a database that a consumer is not paired with answers as it.
func (d *diagnosis) otherDatabase(consumer string) bool {
	for _, other := range d.conflicts.Others {
		if other.Consumer == consumer && d.recent(other.Time) {
			d.find("pairing", true, fmt.Sprintf("worker consumers pair %s --with %s", shellWord(consumer), other.Identity),
				"Another database, %s, answers as %s. It is not the paired one, so it applies nothing. "+
					"Stop it, or give it a namespace of its own. Only if it replaces the paired one, pair with it.", other.Identity, consumer)
			return true
		}
	}
	return false
}

// An Identity is what names a database to its senders and consumers.
type Identity struct {
	ID uuid.UUID `json:"identity"`
	// State is original, moved or copy.
	State string `json:"state"`
	// Dead counts the inherited messages that a new identity has marked dead.
	Dead int `json:"dead,omitempty"`
}

func describeIdentity(ctx context.Context, tx *pg.Tx) (Identity, error) {
	stored, err := identitysql.ReadIdentity(ctx, tx)
	switch {
	case stored.IsCopy():
		return Identity{ID: stored.ID, State: "copy"}, err
	case stored.Moved:
		return Identity{ID: stored.ID, State: "moved"}, err
	}
	return Identity{ID: stored.ID, State: "original"}, err
}

// Identity returns the database's identity.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	return read(ctx, c.db, func(tx *pg.Tx) (Identity, error) { return describeIdentity(ctx, tx) })
}

// RenewIdentity gives a copy an identity of its own. Any other database needs force.
func (c *Client) RenewIdentity(ctx context.Context, force bool, by Signature) (Identity, error) {
	var dead int
	renewed, err := c.changeIdentity(ctx, "new", by, func(tx *pg.Tx, old identitysql.Identity) (err error) {
		if !old.Moved && !force {
			return usageError("--force", "needed, as this database is not known to be a copy. "+
				"With a new identity its unfinished messages go dead, and its senders have to pair with it again")
		}
		dead, err = identitysql.RenewIdentity(ctx, tx, uuid.New())
		return err
	})
	renewed.Dead = dead
	return renewed, err
}

// RecheckIdentity has a copy listen for its original again.
func (c *Client) RecheckIdentity(ctx context.Context, by Signature) (Identity, error) {
	return c.changeIdentity(ctx, "recheck", by, func(tx *pg.Tx, old identitysql.Identity) error {
		if !old.IsCopy() {
			return errors.New("this database is not recorded as a copy")
		}
		return identitysql.SetCopy(ctx, tx, false)
	})
}

func (c *Client) changeIdentity(ctx context.Context, verb string, by Signature, change func(*pg.Tx, identitysql.Identity) error) (Identity, error) {
	return pg.Get(ctx, c.db, func(tx *pg.Tx) (Identity, error) {
		old, err := identitysql.LockIdentity(ctx, tx)
		if err != nil {
			return Identity{}, err
		}
		if err := change(tx, old); err != nil {
			return Identity{}, err
		}
		action := Action{Verb: verb, Kind: identitysql.KindDatabase}
		if err := by.record(ctx, tx, action, old.ID.String()); err != nil {
			return Identity{}, err
		}
		return describeIdentity(ctx, tx)
	})
}
