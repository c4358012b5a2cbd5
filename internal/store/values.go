package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"
)

// column returns one text of each item, as an array parameter.
func column[T any](items []T, text func(*T) string) pq.StringArray {
	texts := make(pq.StringArray, len(items))
	for i := range items {
		texts[i] = text(&items[i])
	}
	return texts
}

// idArray returns ids as a uuid[] parameter.
func idArray(ids []uuid.UUID) pq.StringArray { return column(ids, (*uuid.UUID).String) }

// perRow is a jsonb parameter that holds a value for each message. A statement
// looks its row up by id, which needs no join and so has only one plan.
type perRow[T any] map[uuid.UUID]T

func (p perRow[T]) Value() (driver.Value, error) {
	data, err := p.encode()
	return string(data), err
}

func (p perRow[T]) encode() (freeJSON, error) {
	data, err := json.Marshal(map[uuid.UUID]T(p))
	return freeJSON(data), err
}

func (p perRow[T]) ids() pq.StringArray {
	ids := make(pq.StringArray, 0, len(p))
	for id := range p {
		ids = append(ids, id.String())
	}
	return ids
}

// timeText writes the zero time as "", which the SQL turns into NULL.
func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// interval writes d as an interval parameter.
func interval(d time.Duration) string { return fmt.Sprintf("%d microseconds", d.Microseconds()) }

// orZero scans a column that may be NULL, which it reads as the zero value.
func orZero[T any](value *T) sql.Scanner { return nullable[T]{value} }

type nullable[T any] struct{ value *T }

func (n nullable[T]) Scan(src any) error {
	var null sql.Null[T]
	err := null.Scan(src)
	*n.value = null.V
	return err
}

// rawJSON scans a json column that may be NULL.
func rawJSON(data *json.RawMessage) *[]byte { return (*[]byte)(data) }

// nanoseconds is the SQL for an interval that is scanned into a time.Duration.
func nanoseconds(expr string) string {
	return `least(extract(epoch FROM ` + expr + `) * 1e9, 9e18)::bigint`
}
