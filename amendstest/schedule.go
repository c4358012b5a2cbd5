package amendstest

import (
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/recurring"
)

// Tick sends the message of a schedule that your code has declared, as if it had ticked
// at the given time, and returns the message. No schedule ticks by itself in a Sender.
//
// The tick travels in the message's CorrelationID.
func (s *Sender) Tick(schedule string, at time.Time) Sent {
	s.t.Helper()
	ctx := s.t.Context()
	id, err := pg.Get(ctx, s.db, func(tx *pg.Tx) (uuid.UUID, error) {
		declared, err := outboxsql.LockSchedule(ctx, tx, schedule)
		must(s.t, "find the schedule "+strconv.Quote(schedule), err)
		return recurring.SendExtra(ctx, s.db, tx, declared, at)
	})
	must(s.t, "send a tick", err)
	sent := s.Sent()
	return sent[slices.IndexFunc(sent, func(m Sent) bool { return m.ID == id })]
}
