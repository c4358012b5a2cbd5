package sagasql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// A SagaEntry is a line of an instance's history.
type SagaEntry struct {
	Subject string
	What    string
	Detail  string
	Message uuid.UUID
	Undo    bool
}

// A SagaLine is an entry of an instance's history, or a piece of its mail.
type SagaLine struct {
	Time    time.Time `db:"create_time"`
	Subject string    `db:"subject"`
	What    string    `db:"what"`
	Detail  string    `db:"detail"`
	Message uuid.UUID `db:"message_id"`
	Undo    bool      `db:"undo"`
}

// SagaHistory returns an instance's last limit entries and every failure of its
// compensations, oldest first.
func SagaHistory(ctx context.Context, tx *pg.Tx, saga int64, limit int) ([]SagaLine, error) {
	return pg.SelectAll[SagaLine](ctx, tx, `
		SELECT create_time, subject, what, detail, message_id, undo FROM amends.saga_history
		WHERE saga = $1 AND (undo AND what IN ('failed', 'rejected') OR id >= (
			SELECT min(id) FROM (SELECT id FROM amends.saga_history WHERE saga = $1 ORDER BY id DESC LIMIT $2) recent))
		ORDER BY id`, saga, limit)
}
