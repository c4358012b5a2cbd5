package core

import (
	"context"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/message"
)

// Run runs the job. A local step, a transition or a call runs through the middleware,
// which may be nil. Other jobs only build or read a message.
func (env Env) Run(ctx context.Context, middleware message.Middleware) (Output, error) {
	if env.Job.Kind != Local && env.Job.Kind != Call {
		middleware = nil
	}
	work := message.Work{Kind: message.SagaStep, Name: env.Saga, Step: env.Job.Task.Name}
	return attempt.Through(ctx, middleware, env.Tx, work, func(ctx context.Context) (Output, error) { return env.Job.Run(ctx, env) })
}
