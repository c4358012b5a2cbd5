package inbox

import (
	"context"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// mayShareTx reports whether two messages may be in one batch. A middleware sets up the
// transaction from the headers, so one tenant's settings must not reach another's message.
func (in *Inbox) mayShareTx(a, b *wire.Frame) bool {
	return a.Source == b.Source && (in.config.Middleware == nil || a.Headers == b.Headers)
}

// batchContext gives a batch handler's context the headers that its messages are sure to share.
func (in *Inbox) batchContext(ctx context.Context, frames []*wire.Frame) context.Context {
	if in.config.Middleware == nil {
		return message.WithHeaders(ctx, nil)
	}
	return frames[0].Headers.Context(ctx)
}
