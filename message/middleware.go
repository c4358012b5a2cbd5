package message

import "context"

// A Middleware wraps each run of a handler, a verdict handler or a saga step. ctx
// has the headers. tx is the transaction of the wrapped code, and is nil for a call.
//
// It must call next, or else return an error, which counts as the wrapped code's
// own. It may replace an error from next, but cannot turn one into success.
type Middleware func(ctx context.Context, tx Tx, work Work, next func(context.Context) error) error

// Work says what a [Middleware] wraps.
type Work struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	Kind WorkKind
	// Name is the message's type, or the saga's name.
	Name string
	// Step is the saga's step or transition.
	Step string
}

// A WorkKind is a kind of code that a [Middleware] wraps.
type WorkKind string

// The kinds of [Work].
const (
	Handler        WorkKind = "handler"
	VerdictHandler WorkKind = "verdict handler"
	SagaStep       WorkKind = "saga step"
)
