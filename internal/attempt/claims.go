package attempt

import "context"

type claimsKey struct{}

// WithClaims returns a context in which a message that came from no inbox claims its business
// keys through claim. It is for simulations, which have no inbox table.
func WithClaims(ctx context.Context, claim func(key string) (first bool)) context.Context {
	return context.WithValue(ctx, claimsKey{}, claim)
}

// Claims returns the function given to [WithClaims], or nil.
func Claims(ctx context.Context) func(key string) (first bool) {
	claim, _ := ctx.Value(claimsKey{}).(func(string) bool)
	return claim
}
