package identity

import (
	"context"
	"errors"
	"time"

	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

// Durations are counted in rounds, so that a process that was frozen does not mistake the time
// that has passed for silence.
const (
	roundInterval = time.Second
	// listenRounds is how long a moved database listens for its original.
	listenRounds = 10
	// answerRounds is how long an original announces itself after another server's last announcement.
	answerRounds = 3
	// duplicateRounds is how often another original must announce itself before it is recorded.
	// Just after a failover, one presence from the old server can still arrive.
	duplicateRounds = 3
)

// A watcher is the loop of a running Guard. Each round reads the identity, and only then
// announces it. So a process whose database is gone cannot make a restored database look like
// a copy.
type watcher struct {
	guard *Guard
	// last is what the previous round read.
	last identitysql.Identity
	// listened counts the rounds in a row in which a moved database was announced.
	listened int
	// announcements is how many an original still has to make.
	announcements int
	// duplicates counts the rounds in which another original announced itself, since it was last
	// recorded or fell silent.
	duplicates int
}

// round returns the wait until the next one.
func (w *watcher) round(ctx context.Context) time.Duration {
	g := w.guard
	identity, err := g.read(ctx)
	if err != nil {
		// The state is kept, so an outage never stops an original from using its identity.
		w.listened = 0
		if ctx.Err() == nil {
			g.setErr(err)
		}
		if g.currentState().role == unread {
			return loop.Pause
		}
		return roundInterval
	}
	if identity.ID != w.last.ID || identity.Server != w.last.Server || roleOf(identity) != roleOf(w.last) {
		*w = watcher{guard: g, announcements: 1}
	}
	w.last = identity
	g.enter(identity)

	seen := g.takeObservations(identity.Server)
	switch roleOf(identity) {
	case original:
		w.answer(ctx, seen)
	case moved:
		decided, err := w.listen(ctx, seen)
		if decided {
			return 0
		}
		if errors.Is(err, errNotSubscribed) {
			return loop.Pause
		}
		g.setErr(err)
		if err != nil && ctx.Err() == nil {
			g.repeats.Warn("this database was restored or moved, and cannot listen for its original; retrying", "error", err)
		}
	}
	return roundInterval
}

// answer is an original's round. It announces itself when it starts, and for as long
// as another server does. Two originals thus keep each other announcing.
func (w *watcher) answer(ctx context.Context, seen observations) {
	g := w.guard
	switch {
	case w.last.ReadOnly:
		// A standby or a fenced server takes no messages, so it does not compete for the identity.
		w.announcements = 1
		return
	case seen.otherServer:
		w.announcements = answerRounds
	case seen.resubscribed:
		w.announcements = max(w.announcements, 1)
	case w.announcements == 0:
		w.duplicates = 0
		return
	}
	if g.announce(ctx, presence{Identity: w.last.ID, Server: w.last.Server, Original: true}) == nil {
		w.announcements--
	}
	if seen.otherOriginal {
		w.duplicates++
	}
	if w.duplicates < duplicateRounds {
		return
	}
	w.duplicates = 0
	g.repeats.Warn("two live databases have one identity, so messages can be lost or doubled: stop one, and see `worker status`",
		"identity", w.last.ID)
	err := g.db.InTx(ctx, func(tx *pg.Tx) error { return identitysql.NoteDuplicate(ctx, tx, w.last.ID) })
	warn(ctx, g.repeats, "cannot record that another database has this identity", err)
}

// listen is a moved database's round. It reports whether it has found out what the database is.
func (w *watcher) listen(ctx context.Context, seen observations) (decided bool, err error) {
	if seen.resubscribed {
		// An answer may have been missed.
		w.listened = 0
	}
	switch {
	case seen.otherOriginal:
		err = w.guard.update(ctx, w.last, func(tx *pg.Tx) error { return identitysql.SetCopy(ctx, tx, true) })
	case w.listened >= listenRounds:
		if _, err = w.guard.usableChannels(); err == nil {
			err = w.guard.update(ctx, w.last, func(tx *pg.Tx) error { return identitysql.AdoptIdentity(ctx, tx) })
		}
	default:
		w.listened++
		if err = w.guard.announce(ctx, presence{Identity: w.last.ID, Server: w.last.Server}); err != nil {
			w.listened = 0
		}
		return false, err
	}
	return err == nil, err
}

// read returns the identity. If it belongs to no database yet, this one takes it.
func (g *Guard) read(ctx context.Context) (identitysql.Identity, error) {
	identity, err := identitysql.ViewIdentity(ctx, g.db)
	if err == nil && !identity.Stored && !identity.ReadOnly {
		unstored := g.update(ctx, identity, func(tx *pg.Tx) error { return identitysql.AdoptIdentity(ctx, tx) })
		warn(ctx, g.repeats, "cannot store which database this is, so a copy of it would not know itself", unstored)
	}
	return identity, err
}

// update changes the identity, unless another process has since it was read.
func (g *Guard) update(ctx context.Context, read identitysql.Identity, change func(*pg.Tx) error) error {
	return g.db.InTx(ctx, func(tx *pg.Tx) error {
		now, err := identitysql.LockIdentity(ctx, tx)
		if err != nil || now.ID != read.ID || now.Server != read.Server || now.Stored != read.Stored || roleOf(now) != roleOf(read) {
			return err
		}
		return change(tx)
	})
}

// enter makes an identity the Guard's state, and logs a change.
func (g *Guard) enter(identity identitysql.Identity) {
	now := roleOf(identity)
	previous := g.setState(identity.ID, now)
	if previous.role == now && previous.id == identity.ID {
		return
	}
	g.setErr(nil)
	switch {
	case now == moved:
		g.log.Info(ErrListening.Error(), "identity", identity.ID)
	case now == copied:
		g.log.Error(ErrCopy.Error(), "identity", identity.ID)
	case previous.role != unread:
		g.log.Info("the identity belongs to this database now", "identity", identity.ID)
	}
}
