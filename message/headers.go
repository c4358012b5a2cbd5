package message

import (
	"context"
	"maps"
)

const (
	// MaxHeaders limits how many headers a message has.
	MaxHeaders = 16
	// MaxHeaderBytes limits the names and values of a message's headers together.
	MaxHeaderBytes = 2048
)

type headersKey struct{}

// WithHeader returns a context whose messages and sagas carry one more header.
// Handlers, verdict handlers and saga steps get such a context, so a tenant or
// a user is set once and follows a request from service to service.
//
// A name has ASCII letters, digits, '-', '_' and '.', and its case matters. A value
// is UTF-8 with no control characters. Both are checked where they are sent.
func WithHeader(ctx context.Context, name, value string) context.Context {
	headers := map[string]string{}
	maps.Copy(headers, headersOf(ctx))
	headers[name] = value
	return context.WithValue(ctx, headersKey{}, headers)
}

// WithHeaders returns a context that carries exactly these headers, in place of those of ctx.
func WithHeaders(ctx context.Context, headers map[string]string) context.Context {
	if len(headers) == 0 && len(headersOf(ctx)) == 0 {
		return ctx
	}
	return context.WithValue(ctx, headersKey{}, maps.Clone(headers))
}

// Header returns the value of a header that ctx carries, or "".
func Header(ctx context.Context, name string) string { return headersOf(ctx)[name] }

// Headers returns a copy of the headers that ctx carries.
func Headers(ctx context.Context) map[string]string { return maps.Clone(headersOf(ctx)) }

func headersOf(ctx context.Context) map[string]string {
	headers, _ := ctx.Value(headersKey{}).(map[string]string)
	return headers
}
