package inboxsql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// A TurnRequest asks to run a rate-limited handler on one frame.
type TurnRequest struct {
	Consumer, Type string
	// Frame is the same at every replica that got this send of the message.
	Frame, Replica uuid.UUID
	// Interval is the time between turns. A turn that is up to Slack late does not delay the next.
	Interval, Slack time.Duration
}

// A Turn answers a TurnRequest. The zero value grants it.
type Turn struct {
	// Taken means that another replica got a turn for the same frame.
	Taken bool
	// Wait is the time until the next turn.
	Wait time.Duration
}

// TakeTurn takes a type's next turn if it is due. It locks the type's row, so tx must end soon.
func TakeTurn(ctx context.Context, tx *pg.Tx, r TurnRequest) (Turn, error) {
	_, err := tx.Exec(ctx, `INSERT INTO amends.rate_limits (consumer, type) VALUES ($1, $2) ON CONFLICT DO NOTHING`, r.Consumer, r.Type)
	if err != nil {
		return Turn{}, err
	}
	turn, err := pg.One(ctx, tx, func(t *Turn) []any { return []any{&t.Taken, &t.Wait} }, `
		SELECT (replicas[array_position(frames, $3::uuid)] <> $4::uuid) IS TRUE,
		       greatest(extract(epoch FROM turn_time + $5::interval - clock_timestamp()) * 1e9, 0)::bigint
		FROM amends.rate_limits WHERE consumer = $1 AND type = $2 FOR NO KEY UPDATE`,
		r.Consumer, r.Type, r.Frame, r.Replica, pg.Interval(r.Interval))
	if err != nil || turn != (Turn{}) {
		return turn, err
	}
	_, err = tx.Exec(ctx, `
		UPDATE amends.rate_limits
		SET turn_time = greatest(turn_time + $5::interval, clock_timestamp() - $6::interval),
		    frames = $3::uuid || frames[:47], replicas = $4::uuid || replicas[:47]
		WHERE consumer = $1 AND type = $2`,
		r.Consumer, r.Type, r.Frame, r.Replica, pg.Interval(r.Interval), pg.Interval(r.Slack))
	return Turn{}, err
}
