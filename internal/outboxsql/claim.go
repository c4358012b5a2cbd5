package outboxsql

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// claimLockClass is "amnd" in ASCII, the first half of each claim lock's key.
const claimLockClass = 0x616d6e64

func claimLockKey(consumer string) int { return int(crc32.ChecksumIEEE([]byte(consumer)) >> 1) }

// LockClaims makes the transaction take turns with the claims for a consumer. The
// lock has its own statement, so that the next one sees what the previous holder did.
func LockClaims(tx *pg.Tx, consumer string) {
	tx.Queue(fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d, %d)`, claimLockClass, claimLockKey(consumer)))
}

// A FlowState says what a flow may send. The function amends.claim decides it.
type FlowState string

const (
	// Open means that the window has room for new messages.
	Open FlowState = "open"
	// Full means that it has none. Revokes and resends have shares of their own.
	Full FlowState = "full"
	// Silent means that a frame is overdue and the consumer has said nothing for as
	// long. The flow sends a probe a second, revokes, and a few new messages.
	Silent FlowState = "silent"
	// Paused means that nothing may be sent.
	Paused FlowState = "paused"
)

// A ClaimRequest says where a claim should look, and how much it may have in flight.
type ClaimRequest struct {
	Flow
	Format message.Format
	// DueFloor and SentFloor are times before which the flow is known to have no due
	// row and no frame in flight. They let the claim step over dead index entries.
	DueFloor, SentFloor time.Time
	MaxFrames, MaxBytes int
	// MaxRows limits this claim's new messages, and its resends. Revokes go regardless.
	MaxRows int
	// Resends and Revokes mean that the flow may have such rows.
	Resends, Revokes bool
}

// A Claim is rows that are committed as sent, and what the flow has left.
type Claim struct {
	Rows  []Outgoing `json:"-"`
	State FlowState  `json:"state"`
	// Source is the database's identity, and Paired that of the consumer's, or the nil UUID.
	Source uuid.UUID `json:"source"`
	Paired uuid.UUID `json:"paired"`
	Parked int       `json:"parked"`
	// Frames and Bytes were in flight before the claim.
	Frames    int       `json:"frames"`
	Bytes     int       `json:"bytes"`
	SentFloor pg.Micros `json:"sent_floor"`
	// Due is the due time of the first row that is left, or nil. Resends and Revokes
	// mean that such rows are left.
	Due     *pg.Micros `json:"due"`
	Resends bool       `json:"resends"`
	Revokes bool       `json:"revokes"`
}

// An Outgoing is a row's frame, less what the relay knows.
type Outgoing struct {
	Frame wire.Frame
	// Size is the payload's length. A payload past the limit is not read.
	Size int
}

type claimedRow struct {
	outgoing Outgoing
	summary  []byte
}

func (r *claimedRow) fields() []any {
	f := &r.outgoing.Frame
	return []any{
		&f.ID, pg.Text(&f.Sequence), pg.Int(&f.Attempt), pg.FromMicros(&f.Time), pg.FromMicros(&f.Deadline), pg.Text(&f.Key),
		pg.Text(&f.CorrelationID), pg.Text(&f.Traceparent), pg.OrZero(&f.Revoked), pg.Int(&r.outgoing.Size), pg.RawJSON(&f.Data),
		pg.Headers(&f.Headers), &r.summary,
	}
}

// ClaimRows marks as sent the rows that a flow may send now. When it returns, the
// synchronous standbys have them.
func ClaimRows(ctx context.Context, db *pg.DB, r ClaimRequest) (Claim, error) {
	args := func(waitsForStandby bool) []any {
		return []any{
			r.Consumer, r.Type, r.Format, claimLockKey(r.Consumer), pg.Since(r.DueFloor), pg.Since(r.SentFloor),
			r.MaxFrames, r.MaxBytes, r.MaxRows, r.Resends, r.Revokes, waitsForStandby,
		}
	}
	rows, err := pg.Call(ctx, db, (*claimedRow).fields, `amends.claim`, args(false)...)
	if err == nil && len(rows) == 0 {
		rows, err = pg.Get(ctx, db, func(tx *pg.Tx) ([]claimedRow, error) {
			rows, err := pg.CallIn(ctx, tx, (*claimedRow).fields, `amends.claim`, args(true)...)
			if len(rows) <= 1 {
				tx.SkipStandby()
			}
			return rows, err
		})
	}
	if err != nil {
		return Claim{}, err
	}
	last := len(rows) - 1
	claim := Claim{Rows: make([]Outgoing, last)}
	for i := range claim.Rows {
		claim.Rows[i] = rows[i].outgoing
	}
	err = json.Unmarshal(rows[last].summary, &claim)
	return claim, err
}

// Release makes rows due again whose frames could not be published.
func Release(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		UPDATE amends.outbox SET send_time = NULL WHERE consumer = $1 AND message_id = ANY (ARRAY(
			SELECT message_id FROM amends.outbox WHERE consumer = $1 AND message_id = ANY ($2) FOR UPDATE SKIP LOCKED))`,
		consumer, pg.IDArray(ids))
	return err
}

// MarkDead marks rows dead, each with the reason why it cannot be sent. It skips
// those that are locked or decided, and returns the others.
func MarkDead(ctx context.Context, tx *pg.Tx, consumer string, causes map[uuid.UUID]string) (map[uuid.UUID]Failure, error) {
	locked, err := LockUndecided(ctx, tx, consumer, slices.Collect(maps.Keys(causes)))
	if err != nil {
		return nil, err
	}
	failures := make(map[uuid.UUID]Failure, len(locked))
	for id := range locked {
		failures[id] = Failure{Error: wire.Clean("cannot be sent: " + causes[id]), Dead: true}
	}
	return failures, Fail(ctx, tx, consumer, failures)
}
