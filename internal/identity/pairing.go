package identity

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// recheckInterval is the least time between two lookups for one unexpected identity.
const recheckInterval = time.Second

// A Pairing is the sender's half: it pairs a consumer with the first database that
// states its identity, and tells that database's replies from those of any other.
//
// Until then, frames ask for pairing. A [Gate] answers such a frame with only its
// identity, so no message is applied by two databases. A consumer that knows
// nothing of identities ignores the request, and gives its verdict.
type Pairing struct {
	// Released, if not nil, is told the types of the messages that pairing has made due again.
	Released func(types []string)

	db       *pg.DB
	consumer string
	log      *slog.Logger
	repeats  *logutil.Repeats

	greeted atomic.Bool

	// mu guards the last lookup.
	mu             sync.Mutex
	checked        time.Time
	stated, paired uuid.UUID
}

// NewPairing returns the Pairing of a consumer.
func NewPairing(db *pg.DB, consumer string, log *slog.Logger) *Pairing {
	return &Pairing{db: db, consumer: consumer, log: log, repeats: logutil.NewRepeats(log)}
}

// Address names the recipient of a frame, or asks for pairing if there is none.
func Address(f *wire.Frame, paired uuid.UUID) {
	f.Database, f.Pairing = paired, paired == uuid.Nil
}

// Greeted reports whether Greet has been called.
func (p *Pairing) Greeted() bool { return p.greeted.Load() }

// Greet asks the consumer on frames for its identity, and pairs with the first that
// it receives. It waits a quarter of a second at most for one.
func (p *Pairing) Greet(ctx context.Context, transport message.Transport, frames message.Channel) error {
	p.greeted.Store(true)
	stated := askIdentity(ctx, transport, frames, p.consumer)
	if stated == uuid.Nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pair(ctx, stated)
}

// Accept reports whether a reply should be recorded. paired is the consumer's
// pairing as of a moment ago. Only a reply with another identity makes Accept wait
// for the database.
func (p *Pairing) Accept(ctx context.Context, reply wire.Reply, paired uuid.UUID) bool {
	switch {
	case reply.Database == uuid.Nil:
		return true
	case reply.Database == paired && !reply.Declined:
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// The pairing may have changed, so the database decides.
	known := reply.Database == p.stated || reply.Database == p.paired
	// A decline from the paired database may mean that an operator has unpaired it.
	if !known || time.Since(p.checked) >= recheckInterval || reply.Declined && reply.Database == p.paired {
		if err := p.pair(ctx, reply.Database); err != nil {
			warn(ctx, p.repeats, "cannot pair with a consumer; it will answer again", err)
			return false
		}
	}
	return reply.Database == p.paired && !reply.Declined
}

// pair pairs the consumer with the stated identity, unless it is paired already.
func (p *Pairing) pair(ctx context.Context, stated uuid.UUID) error {
	var (
		before uuid.UUID
		types  []string
	)
	err := p.db.InTx(ctx, func(tx *pg.Tx) (err error) {
		before, err = outboxsql.LockPairing(ctx, tx, p.consumer)
		switch {
		case err != nil || before == stated:
			return err
		case before != uuid.Nil:
			return outboxsql.NoteOtherDatabase(ctx, tx, p.consumer, stated)
		}
		// The lock keeps claims out, so every frame that asked for pairing is among these.
		if types, err = outboxsql.ReleaseUnanswered(ctx, tx, p.consumer); err != nil {
			return err
		}
		return outboxsql.SetPairing(ctx, tx, p.consumer, stated)
	})
	if err != nil {
		return err
	}

	p.checked, p.stated, p.paired = time.Now(), stated, before
	switch before {
	case uuid.Nil:
		p.paired = stated
		p.log.Info("paired with a consumer's database", "consumer", p.consumer, "identity", p.paired)
		if p.Released != nil {
			p.Released(types)
		}
	case stated:
	default:
		p.repeats.Warn("another database answers as a consumer, and is ignored: see `worker status`",
			"consumer", p.consumer, "paired", p.paired, "other", stated)
	}
	return nil
}
