package pg

import (
	"database/sql"
	"encoding/json"
	"time"
)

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
