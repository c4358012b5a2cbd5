package oncall

import (
	"context"

	"github.com/amends/amends/internal/store"
)

// A TraceQuery says what to trace.
type TraceQuery struct {
	// ID is a message id, a correlation id, a key or a saga's key.
	ID string
	// All searches the whole history, however long that takes.
	All bool
}

// Trace follows an id through this database and the peers'.
func (d *Desk) Trace(ctx context.Context, q TraceQuery) (Trace, error) {
	h, err := ParseHandle(q.ID)
	if err != nil {
		return Trace{}, misuse("id", err.Error())
	}
	found, err := read(ctx, d.db, func(tx *store.Tx) ([]store.Message, error) { return h.find(ctx, tx, "") })
	t := Trace{Query: q.ID, CorrelationIDs: []string{}, Events: []Event{}, Gaps: []Gap{}}
	for _, m := range found {
		t.Events = append(t.Events, Event{Time: m.Created, Service: Local, Kind: EventSent, Text: "Sent " + m.Type + " to " + m.Consumer + ".", Message: m.ID, Type: m.Type, Consumer: m.Consumer})
	}
	return t, err
}
