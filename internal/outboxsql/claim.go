package outboxsql

import (
	"context"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Candidate is a locked row that may be sent.
type Candidate struct {
	ID   uuid.UUID
	Size int
	// Behind is the nearest earlier message of its key that has no verdict.
	Behind uuid.NullUUID
}

func (c *Candidate) fields() []any { return []any{&c.ID, &c.Size, &c.Behind} }

// payloadSize allows for a row that was put in by hand.
const payloadSize = `coalesce(size, octet_length(payload::text))`

// LockDue locks a flow's longest-due rows that are not in flight.
func LockDue(ctx context.Context, tx *pg.Tx, flow Flow, floor pg.Floor, limit int) ([]Candidate, error) {
	return pg.Collect(ctx, tx, (*Candidate).fields, `
		SELECT message_id, `+payloadSize+`, CASE WHEN key IS NOT NULL AND NOT revoked THEN (
			SELECT p.message_id FROM amends.outbox p
			WHERE p.consumer = $1 AND p.key = o.key AND p.id < o.id AND p.state IN ('pending', 'dead')
			ORDER BY p.id DESC LIMIT 1) END
		FROM amends.outbox o
		WHERE `+isReady+` AND consumer = $1 AND type = $2 AND due_time BETWEEN $3 AND statement_timestamp()
		ORDER BY due_time LIMIT $4 FOR UPDATE SKIP LOCKED`, flow.Consumer, flow.Type, floor, limit)
}

// LockMarked locks a flow's longest-unanswered rows that the resend job has marked.
func LockMarked(ctx context.Context, tx *pg.Tx, flow Flow, limit int) ([]Candidate, error) {
	return pg.Collect(ctx, tx, (*Candidate).fields, `
		SELECT message_id, `+payloadSize+`, NULL::uuid FROM amends.outbox
		WHERE `+IsUnanswered+` AND consumer = $1 AND type = $2
		  AND send_time <= (SELECT resend_before FROM amends.consumers WHERE name = $1)
		ORDER BY send_time LIMIT $3 FOR UPDATE SKIP LOCKED`, flow.Consumer, flow.Type, limit)
}

// Park takes locked rows out of the due index until the messages that they map
// to have verdicts, and returns how many it parked.
//
// A row is parked only while its predecessor is locked and has no verdict.
// Whoever records that verdict must wait for the lock, and then sees the
// parking and undoes it. Otherwise the row stays due, for the next claim.
func Park(ctx context.Context, tx *pg.Tx, consumer string, behind map[uuid.UUID]uuid.UUID) (int, error) {
	if len(behind) == 0 {
		return 0, nil
	}
	predecessors := make([]uuid.UUID, 0, len(behind))
	for _, id := range behind {
		predecessors = append(predecessors, id)
	}
	locked, err := LockUndecided(ctx, tx, consumer, predecessors)
	if err != nil {
		return 0, err
	}
	parked := pg.PerRow[uuid.UUID]{}
	for id, predecessor := range behind {
		if _, ok := locked[predecessor]; ok {
			parked[id] = predecessor
		}
	}
	return tx.Exec(ctx, `
		UPDATE amends.outbox SET parked_behind = ($3::jsonb ->> message_id::text)::uuid
		WHERE consumer = $1 AND message_id = ANY ($2)`, consumer, parked.IDs(), parked)
}

// An Outgoing is a row's frame, less what the relay knows: its source, its
// consumer and the oldest message.
type Outgoing struct {
	wire.Frame
	// Size is the payload's length. A payload past the limit is not read.
	Size int
}

// MarkSent records a new attempt on locked rows, and returns their frames. A
// row past its deadline goes as a revoke, even if no poll has expired it yet.
func MarkSent(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) ([]Outgoing, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	// The claim itself may be lost in a crash, but the rows that its frames state may not.
	tx.SkipStandby = false
	return pg.Collect(ctx, tx, func(o *Outgoing) []any {
		return []any{
			&o.ID, &o.Sequence, &o.Attempt, &o.Type, pg.OrZero(&o.Time), pg.OrZero(&o.Key), pg.OrZero(&o.CorrelationID),
			pg.OrZero(&o.Traceparent), pg.OrZero(&o.Deadline), &o.Revoked, &o.Size, pg.RawJSON(&o.Data),
		}
	}, `
		UPDATE amends.outbox
		SET attempt = attempt % 2147483647 + 1, send_time = statement_timestamp(), update_time = statement_timestamp(),
		    size = least(`+payloadSize+`, 1e9::integer), revoked = `+revokedOrLate+`
		WHERE consumer = $1 AND message_id = ANY ($2)
		RETURNING message_id, id, attempt, type, CASE WHEN isfinite(create_time) THEN create_time END, key, correlation_id,
		          traceparent, CASE WHEN isfinite(deadline) THEN deadline END, revoked, size,
		          CASE WHEN size <= $3 THEN payload END`, consumer, pg.IDArray(ids), message.MaxPayloadBytes)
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

// MarkDead marks locked rows dead, each with the reason why it cannot be sent.
func MarkDead(ctx context.Context, tx *pg.Tx, consumer string, causes map[uuid.UUID]string) error {
	failures := make(map[uuid.UUID]Failure, len(causes))
	for id, cause := range causes {
		failures[id] = Failure{Error: wire.Clean("cannot be sent: " + cause), Dead: true}
	}
	return Fail(ctx, tx, consumer, failures)
}
