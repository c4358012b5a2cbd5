package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// An audit takes no snapshot across databases. It relies on the order in which a
// message is known: to the sender, then with a verdict to the consumer, then with
// that verdict to the sender. So it reads the later fact first, and the earlier one
// must be there. Where it is not, it reads last the horizon that might explain why.

// auditPageSize is how many messages an audit holds at a time.
const auditPageSize = 1000

// A Fault is how the two sides' records of a message differ.
type Fault string

// The faults.
const (
	Lost    Fault = "lost"    // the sender has a verdict that the consumer lacks
	Unknown Fault = "unknown" // the consumer has a message that the sender lacks
	Differs Fault = "differs" // they have different verdicts
)

// A Discrepancy is a message on which the sender and a consumer disagree.
type Discrepancy struct {
	Ref
	Fault Fault     `json:"fault"`
	Type  string    `json:"type"`
	Time  time.Time `json:"time,omitzero"`
	// Sender and Inbox are each side's verdict, if it has one.
	Sender message.Verdict `json:"sender,omitempty"`
	Inbox  message.Verdict `json:"inbox,omitempty"`
	// Repaired means that the consumer has now come to the sender's verdict.
	Repaired bool `json:"repaired,omitempty"`
	// Detail is why a repair failed, that it gave another result, or the consumer's
	// reason for a rejection.
	Detail string `json:"detail,omitempty"`
}

// A ConsumerAudit sums up an audit of one consumer.
type ConsumerAudit struct {
	Name string `json:"name"`
	// Agreed counts the verdicts that both sides have.
	Agreed int `json:"agreed"`
	// Unjudged counts what one side lacks for a known reason: it is past that side's
	// horizon, or an operator resolved it.
	Unjudged      int `json:"unjudged"`
	Discrepancies int `json:"discrepancies"`
	Repaired      int `json:"repaired"`
	// Skipped says why it was not audited, and Error why the audit of it broke off.
	Skipped string `json:"skipped,omitempty"`
	Error   string `json:"error,omitempty"`
}

// AuditOptions adjust an audit.
type AuditOptions struct {
	// Consumer, if not empty, is the only one to audit.
	Consumer string
	// Repair, if not nil, has lost messages sent again.
	Repair *Repair
}

// A consumerAuditor is the state of the audit of one consumer.
type consumerAuditor struct {
	ConsumerAudit
	consumer  outboxsql.Consumer
	sourceKey inboxsql.SourceKey
	db        *pg.DB
	whole     adminsql.IDRange
}

func (l *consumerAuditor) open() bool { return l.Skipped == "" && l.Error == "" }

// read reads the consumer's database, and reports whether that worked. If not, its
// audit ends, and the others' go on.
func (l *consumerAuditor) read(ctx context.Context, work func(*pg.Tx) error) bool {
	if err := l.db.View(ctx, work); err != nil {
		l.Error = err.Error()
	}
	return l.open()
}

type auditor struct {
	client    *Client
	consumers []*consumerAuditor
	report    func(Discrepancy) error
}

// Audit compares the sender's verdicts with its consumers' inboxes, in bounded
// memory, and reports each discrepancy as it goes.
func (c *Client) Audit(ctx context.Context, options AuditOptions, report func(Discrepancy) error) ([]ConsumerAudit, error) {
	if options.Repair != nil && c.transport == nil {
		return nil, usageError("AMENDS_REDIS_URL", "not set, and a repair needs it")
	}
	a := &auditor{client: c, report: report}
	if err := a.startConsumers(ctx, options.Consumer); err != nil {
		return nil, err
	}
	var err error
	if options.Repair == nil {
		err = a.checkSender(ctx, func(l *consumerAuditor, h adminsql.SentVerdict) error { return a.note(l, lost(h)) }, a.note)
	} else {
		err = a.repair(ctx, *options.Repair)
	}
	sums := make([]ConsumerAudit, len(a.consumers))
	for i, l := range a.consumers {
		if err == nil {
			err = a.checkInbox(ctx, l)
		}
		sums[i] = l.ConsumerAudit
	}
	return sums, errors.Join(err, ctx.Err())
}

func lost(h adminsql.SentVerdict) Discrepancy {
	return Discrepancy{Ref: Ref(h.Ref), Fault: Lost, Type: h.Type, Time: h.Time, Sender: h.Verdict}
}

func (a *auditor) note(l *consumerAuditor, d Discrepancy) error {
	l.Discrepancies++
	if d.Repaired {
		l.Repaired++
	}
	return a.report(d)
}

var errStandby = errors.New("it is a replica, whose lag would look like loss; name the primary")

func (a *auditor) startConsumers(ctx context.Context, only string) error {
	var (
		source     uuid.UUID
		consumers  []outboxsql.Consumer
		sourceKeys []inboxsql.SourceKey
	)
	err := a.client.db.View(ctx, func(tx *pg.Tx) (err error) {
		if err = primary(ctx, tx); err != nil {
			return err
		}
		if source, err = outboxsql.Source(ctx, tx); err != nil {
			return err
		}
		if consumers, err = outboxsql.Consumers(ctx, tx); err != nil {
			return err
		}
		sourceKeys, err = inboxsql.Sources(ctx, tx)
		return err
	})
	if err != nil {
		return fmt.Errorf("read the sender's database: %w", err)
	}
	for _, c := range consumers {
		if only == "" || only == c.Name {
			sourceKey := inboxsql.SourceKey{Consumer: c.Name, Source: source}
			a.consumers = append(a.consumers, a.startConsumer(ctx, c, sourceKey, slices.Contains(sourceKeys, sourceKey)))
		}
	}
	switch {
	case len(a.consumers) == 0 && only != "":
		return usageError("--consumer", fmt.Sprintf(`"%s" is not declared here`, only))
	case !slices.ContainsFunc(a.consumers, func(l *consumerAuditor) bool { return l.Skipped == "" }):
		return usageError("AMENDS_PEERS", "it names none of the consumers that can be audited here; want name=url for each that `worker consumers list` shows as cloudevents")
	}
	return nil
}

func (a *auditor) startConsumer(ctx context.Context, c outboxsql.Consumer, sourceKey inboxsql.SourceKey, local bool) *consumerAuditor {
	l := &consumerAuditor{ConsumerAudit: ConsumerAudit{Name: c.Name}, consumer: c, sourceKey: sourceKey}
	if i := slices.IndexFunc(a.client.peers, func(p peer) bool { return p.name == c.Name }); i >= 0 {
		l.db = a.client.peers[i].db
	} else if local {
		l.db = a.client.db
	}
	switch {
	case c.Format == message.Bare:
		l.Skipped = "the bare format carries no message ids"
	case l.db == nil:
		l.Skipped = "it is not in AMENDS_PEERS"
	default:
		l.read(ctx, func(tx *pg.Tx) (err error) {
			if err = primary(ctx, tx); err == nil {
				l.whole, err = adminsql.ReceivedRange(ctx, tx)
			}
			return err
		})
	}
	return l
}

func primary(ctx context.Context, tx *pg.Tx) error {
	standby, err := adminsql.Standby(ctx, tx)
	if standby {
		return errStandby
	}
	return err
}
