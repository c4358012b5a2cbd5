package payouts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// exportTimeout is also how long a frozen process can hold up a batch.
const exportTimeout = 10 * time.Minute

type serveCommand struct{ passed func(milestone) }

func (c serveCommand) Run(ctx context.Context, env *cli.Env) error {
	s := env.Settings
	if s.PayoutsDir == "" {
		return &settings.Error{Name: "AMENDS_PAYOUTS_DIR", Err: errors.New("not set; want the folder for finished bank files")}
	}
	if err := os.MkdirAll(s.PayoutsDir, 0o750); err != nil {
		env.Log.Warn("files will wait until AMENDS_PAYOUTS_DIR is mended", "error", err)
	}
	return env.ServeAPI(ctx, func(ctx context.Context, t message.Transport) (*cli.Service, error) {
		o, err := newOffice(ctx, env, t)
		if err != nil {
			return nil, err
		}
		scheduler, err := jobs.New(env.DB, env.Jobs())
		if err != nil {
			return nil, err
		}
		// One mode for the inbox and for the commands that this program sends to it.
		mode := cmp.Or(message.Mode(s.Transport), message.PubSub)
		in := env.Inbox(t, inbox.Config{Consumer: consumer, Mode: mode})
		x := exporter{o, s.PayoutsDir, c.passed}
		err = errors.Join(
			inbox.Handle(in, requestPayment, o.onRequestPayment),
			inbox.Handle(in, cancelPayment, o.onCancelPayment),
			inbox.Handle(in, generateBankFile, x.onGenerate,
				inbox.BatchSize(1), inbox.Concurrency(2), inbox.Timeout(exportTimeout)),
			o.out.Declare(ctx, outbox.Consumer{Name: consumer, Mode: mode, ResendAfter: time.Duration(s.ResendAfter)}),
		)
		if err != nil {
			return nil, err
		}
		return &cli.Service{
			Tasks:  []cli.Task{in.Run, o.out.Run, o.engine.Run, scheduler.Run, x.startMarking(ctx)},
			Ready:  func() error { return cmp.Or(in.Ready(), o.out.Ready(), o.engine.Ready()) },
			Routes: o.routes(),
		}, nil
	})
}

func originOf(m inbox.Message[json.RawMessage]) origin {
	return origin{uuid.NullUUID{UUID: m.Source, Valid: true}, uuid.NullUUID{UUID: m.ID, Valid: true}, m.Time}
}

func (o *office) onRequestPayment(ctx context.Context, tx message.Tx, m inbox.Message[json.RawMessage]) (r receipt, err error) {
	p, err := parsePayment(m.Payload)
	if err == nil {
		r, err = o.pay(ctx, tx, p, originOf(m))
	}
	return r, verdict(err)
}

func (o *office) onCancelPayment(ctx context.Context, tx message.Tx, m inbox.Message[json.RawMessage]) (a cancelAnswer, err error) {
	c, err := parseCancellation(m.Payload, "")
	if err == nil {
		a, err = o.cancel(ctx, tx, c, originOf(m))
	}
	return a, verdict(err)
}

// verdict rejects what HTTP would refuse.
func verdict(err error) error {
	if r, ok := errors.AsType[*web.FieldError](err); ok {
		return inbox.Reject(r.Error())
	}
	return err
}

// onGenerate commits each step by itself, and leaves the message's transaction
// idle. That only keeps other replicas from doing the same work. Unlike a call's
// lease, which must outlast the largest export, it ends the moment a process dies.
//
// A fault is reported to the saga, so that the command never goes dead.
func (x exporter) onGenerate(ctx context.Context, _ message.Tx, m inbox.Message[batchRef]) (exportReport, error) {
	reached, err := x.export(ctx, m.Payload.Batch)
	switch {
	case err == nil, ctx.Err() != nil:
		return exportReport{Status: reached}, err
	case errors.Is(err, errNoBatch), errors.Is(err, errNotDue):
		return exportReport{}, inbox.Reject(err.Error())
	}
	x.log.ErrorContext(ctx, "an export failed, and will be tried again", "batch", m.Payload.Batch, "error", err)
	report := exportReport{Status: exporting, Problem: wire.Clean(err.Error())}
	_, err = x.update(ctx, m.Payload.Batch, `problem = $2`, `problem <> $2`, report.Problem)
	return report, err
}
