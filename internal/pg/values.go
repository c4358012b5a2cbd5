package pg

import (
	"database/sql"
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

// OrZero scans a column that may be NULL, which it reads as the zero value.
func OrZero[T any](value *T) sql.Scanner { return nullable[T]{value} }

type nullable[T any] struct{ value *T }

func (n nullable[T]) Scan(src any) error {
	var null sql.Null[T]
	err := null.Scan(src)
	*n.value = null.V
	return err
}

// Text is a quicker OrZero for a string.
func Text(value *string) sql.Scanner { return (*textScanner)(value) }

type textScanner string

func (t *textScanner) Scan(src any) error {
	var null sql.NullString
	err := null.Scan(src)
	*t = textScanner(null.String)
	return err
}

// Int is a quicker OrZero for an integer column.
func Int(value *int) sql.Scanner { return (*intScanner)(value) }

type intScanner int

func (i *intScanner) Scan(src any) error {
	n, _ := src.(int64)
	*i = intScanner(n)
	return nil
}

// Micros is a time as microseconds since 1970.
type Micros int64

// Time returns the time in UTC.
func (m Micros) Time() time.Time { return time.UnixMicro(int64(m)).UTC() }

// FromMicros scans Micros into a time, and NULL as the zero time.
func FromMicros(t *time.Time) sql.Scanner { return (*microsScanner)(t) }

type microsScanner time.Time

func (m *microsScanner) Scan(src any) error {
	*m = microsScanner{}
	if n, ok := src.(int64); ok {
		*m = microsScanner(Micros(n).Time())
	}
	return nil
}

// RawJSON scans a json column that may be NULL.
func RawJSON(data *json.RawMessage) *[]byte { return (*[]byte)(data) }

// Finite scans a time as UTC. It reads as the zero time both NULL and what only
// a row put in by hand can hold: an infinity, or a year that JSON cannot.
func Finite(t *time.Time) sql.Scanner { return finiteTime{t} }

type finiteTime struct{ value *time.Time }

func (f finiteTime) Scan(src any) error {
	*f.value = time.Time{}
	if t, ok := src.(time.Time); ok && t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 {
		*f.value = t.UTC()
	}
	return nil
}

// A Floor is a database time, as text, at which a batch of a purge starts.
type Floor string

// NoFloor makes a batch look from the very start.
const NoFloor Floor = "-infinity"

// A Purged is one batch of deleted rows. The next batch starts at its Floor, and
// so does not step over them again.
type Purged struct {
	Rows  int
	Floor Floor
}

// Fields returns the destinations for scanning a count and a floor.
func (s *Purged) Fields() []any { return []any{&s.Rows, OrZero(&s.Floor)} }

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
