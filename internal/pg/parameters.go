package pg

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// Column returns one text of each item, as an array parameter.
func Column[T any](items []T, text func(*T) string) pq.StringArray {
	texts := make(pq.StringArray, len(items))
	for i := range items {
		texts[i] = text(&items[i])
	}
	return texts
}

// IDArray returns ids as a uuid[] parameter.
func IDArray(ids []uuid.UUID) pq.StringArray { return Column(ids, (*uuid.UUID).String) }

// PerRow is a jsonb parameter that holds a value for each message. A statement
// looks its row up by id, which needs no join and so has only one plan.
type PerRow[T any] map[uuid.UUID]T

// Value implements driver.Valuer.
func (p PerRow[T]) Value() (driver.Value, error) {
	data, err := p.encode()
	return string(data), err
}

func (p PerRow[T]) encode() (freeJSON, error) {
	data, err := json.Marshal(map[uuid.UUID]T(p))
	return freeJSON(data), err
}

// IDs returns the messages' ids as a uuid[] parameter.
func (p PerRow[T]) IDs() pq.StringArray {
	ids := make(pq.StringArray, 0, len(p))
	for id := range p {
		ids = append(ids, id.String())
	}
	return ids
}

// TimeText writes the zero time as "", which the SQL turns into NULL.
func TimeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// NullIfZero is a parameter that is NULL in place of the zero value.
func NullIfZero[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

// Interval writes d as an interval parameter.
func Interval(d time.Duration) string { return fmt.Sprintf("%d microseconds", d.Microseconds()) }

// verdictValue is a verdict as a [PerRow] value. The result travels as a string,
// since jsonb would rewrite it.
type verdictValue struct {
	Verdict message.Verdict `json:"verdict,omitempty"`
	Result  string          `json:"result,omitempty"`
	Reason  string          `json:"reason,omitempty"`
}

// VerdictRows returns the messages' verdicts as a parameter.
func VerdictRows(outcomes map[uuid.UUID]wire.Outcome) PerRow[verdictValue] {
	rows := make(PerRow[verdictValue], len(outcomes))
	for id, o := range outcomes {
		rows[id] = verdictValue{o.Verdict, string(o.Result), o.Reason}
	}
	return rows
}
