package message

import "context"

type correlationKey struct{}

// WithCorrelationID returns a context whose messages carry id. Handlers get
// such a context, so the id follows a request from service to service.
func WithCorrelationID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, correlationKey{}, id)
}

// CorrelationID returns the id that ctx carries, or "".
func CorrelationID(ctx context.Context) string {
	id, _ := ctx.Value(correlationKey{}).(string)
	return id
}
