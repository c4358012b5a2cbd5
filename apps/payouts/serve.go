package payouts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// exportTimeout is also how long a frozen process can hold up a batch.
const exportTimeout = 10 * time.Minute

type serveCommand struct{ onMilestone func(milestone) }

func (c serveCommand) Run(ctx context.Context, env *cli.Env) error {
	cfg := env.Settings
	if cfg.PayoutsDir == "" {
		return &settings.Error{Name: "AMENDS_PAYOUTS_DIR", Err: errors.New("not set; want the folder for finished bank files")}
	}
	if err := os.MkdirAll(cfg.PayoutsDir, 0o750); err != nil {
		env.Log.Warn("files will wait until AMENDS_PAYOUTS_DIR is fixed", "error", err)
	}
	env.RedisOptional = true
	return env.ServeAPI(ctx, func(ctx context.Context) (*cli.Service, error) {
		// The batch's saga sends its commands to this same service, so the modes must match.
		mode := cmp.Or(message.Mode(cfg.Transport), message.PubSub)
		svc, err := newService(ctx, env, amends.Config{
			Name:      consumer,
			Mode:      mode,
			Consumers: []outbox.Consumer{{Name: consumer, Mode: mode, ResendAfter: time.Duration(cfg.ResendAfter)}},
		})
		if err != nil {
			return nil, err
		}
		x := exporter{svc, cfg.PayoutsDir, c.onMilestone}
		in := svc.client.Inbox
		err = errors.Join(
			inbox.Handle(in, requestPayment, svc.onRequestPayment),
			inbox.Handle(in, cancelPayment, svc.onCancelPayment),
			inbox.Handle(in, generateBankFile, x.onGenerate,
				inbox.BatchSize(1), inbox.Concurrency(2), inbox.Timeout(exportTimeout)),
			svc.client.Declare(ctx),
		)
		if err != nil {
			return nil, err
		}
		return &cli.Service{Client: svc.client, Tasks: []cli.Task{x.startMarking(ctx)}, Routes: svc.routes()}, nil
	})
}

func originOf(m inbox.Message[json.RawMessage]) origin {
	return origin{uuid.NullUUID{UUID: m.Source, Valid: true}, uuid.NullUUID{UUID: m.ID, Valid: true}, m.Time}
}

func (svc *service) onRequestPayment(ctx context.Context, tx message.Tx, m inbox.Message[json.RawMessage]) (r receipt, err error) {
	p, err := parsePayment(m.Payload)
	if err == nil {
		r, err = svc.pay(ctx, tx, p, originOf(m))
	}
	return r, rejectIfInvalid(err)
}

func (svc *service) onCancelPayment(ctx context.Context, tx message.Tx, m inbox.Message[json.RawMessage]) (a cancelAnswer, err error) {
	c, err := parseCancellation(m.Payload, "")
	if err == nil {
		a, err = svc.cancel(ctx, tx, c, originOf(m))
	}
	return a, rejectIfInvalid(err)
}

// rejectIfInvalid rejects what HTTP would refuse.
func rejectIfInvalid(err error) error {
	if r, ok := errors.AsType[*web.FieldError](err); ok {
		return inbox.Reject(r.Error())
	}
	return err
}

// onGenerate commits each step separately. The message's transaction stays idle, and
// only keeps other replicas from doing the same work. It ends as soon as a process
// dies, whereas the lease of a call would have to outlast the largest export.
//
// A failure is reported to the saga as a result, so the command never goes dead.
func (x exporter) onGenerate(ctx context.Context, _ message.Tx, m inbox.Message[batchRef]) (exportReport, error) {
	reached, err := x.export(ctx, m.Payload.Batch)
	switch {
	case err == nil, ctx.Err() != nil:
		return exportReport{Status: reached}, err
	case errors.Is(err, errNoBatch), errors.Is(err, errNotDue):
		return exportReport{}, inbox.Reject(err.Error())
	}
	x.service.log.ErrorContext(ctx, "an export failed, and will be tried again", "batch", m.Payload.Batch, "error", err)
	// PostgreSQL stores neither NUL nor invalid UTF-8, which a path may hold.
	problem := strings.ToValidUTF8(strings.ReplaceAll(fmt.Sprintf("%.1000s", err), "\x00", ""), "\uFFFD")
	_, err = x.update(ctx, `UPDATE payout_batch SET problem = $2 WHERE id = $1 AND status = 'exporting' AND problem <> $2`, m.Payload.Batch, problem)
	return exportReport{Status: exporting, Problem: problem}, err
}
