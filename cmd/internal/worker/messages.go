package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/store"
)

type messagesCommands struct {
	List    listCommand    `cmd:"" help:"List the messages that have not settled, oldest first."`
	Show    showCommand    `cmd:"" help:"Show a message, and why it is waiting."`
	Retry   retryCommand   `cmd:"" help:"Try dead or failing messages again now."`
	Revoke  revokeCommand  `cmd:"" help:"Ask the consumer to reject messages, unless it has applied them. The safe way to give up."`
	Resolve resolveCommand `cmd:"" help:"Record your own verdict on dead messages that their consumer cannot decide."`
	Dismiss dismissCommand `cmd:"" help:"Settle stored verdicts without running their handlers."`
}

type listCommand struct {
	filter
	Limit limit `default:"100" help:"List at most this many."`
	output
}

type listing struct {
	Messages []store.Message `json:"messages"`
	// More means that the limit cut the list short.
	More bool `json:"more"`
}

func (c listCommand) Run(ctx context.Context, env *program.Env) error {
	most := int(c.Limit)
	found, err := ask(ctx, env, func(tx *store.Tx) ([]store.Message, error) {
		return tx.Messages(ctx, c.stored(), store.Ref{}, most+1)
	})
	if err != nil {
		return err
	}
	l := listing{orEmpty(found[:min(len(found), most)]), len(found) > most}
	return c.print(env, l, l.describe)
}

func (l listing) describe(p *page) {
	if len(l.Messages) == 0 {
		p.row("No message matches.")
		return
	}
	p.row("ID", "ROW", "CONSUMER", "TYPE", "KEY", "STATE", "WAITING", "FAILURES", "CREATED", "ERROR")
	for _, m := range l.Messages {
		p.row(m.ID, m.Row, m.Consumer, m.Type, brief(m.Key), m.State, m.Waiting, m.Failures, stamp(m.Created), brief(m.Error))
	}
	if l.More {
		p.row("There are more: narrow the filter, or raise --limit.")
	}
}

type showCommand struct {
	ID       handle `arg:"" help:"The message's id, or its row's integer id."`
	Consumer name   `help:"Only this consumer's row of an event."`
	output
}

// shownActions bounds the actions that are shown with a message.
const shownActions = 100

type shown struct {
	store.Message
	Why string `json:"why"`
	store.Contents
	Actions []store.Record `json:"actions"`
}

func (c showCommand) Run(ctx context.Context, env *program.Env) error {
	all, err := ask(ctx, env, func(tx *store.Tx) ([]shown, error) { return c.read(ctx, tx) })
	if err != nil {
		return err
	}
	return c.print(env, map[string][]shown{"messages": all}, func(p *page) {
		for _, s := range all {
			s.describe(p)
		}
	})
}

func (c showCommand) read(ctx context.Context, tx *store.Tx) ([]shown, error) {
	found, err := c.ID.find(ctx, tx, c.Consumer)
	if err != nil {
		return nil, err
	}
	records, err := tx.RecordsOf(ctx, store.KindMessage, found[0].ID.String(), shownActions)
	if err != nil {
		return nil, err
	}
	all := make([]shown, len(found))
	for i, m := range found {
		contents, err := tx.Contents(ctx, m.Ref)
		if err != nil {
			return nil, err
		}
		own := slices.DeleteFunc(slices.Clone(records), func(r store.Record) bool { return r.Consumer != m.Consumer })
		all[i] = shown{m, why(m), contents, orEmpty(own)}
	}
	return all, nil
}

func (s shown) describe(p *page) {
	p.paragraph()
	p.field("id", s.ID.String())
	p.field("row", fmt.Sprint(s.Row))
	p.field("consumer", s.Consumer)
	p.field("type", s.Type)
	p.field("key", s.Key)
	p.field("state", s.State)
	p.field("why", s.Why)
	if s.Revoked {
		p.field("revoked", "yes")
	}
	p.field("tried", plural(s.Attempt, "attempt")+", "+plural(s.Failures, "failure"))
	p.field("error", s.Error)
	p.field("reason", s.Reason)
	p.field("created", stamp(s.Created))
	p.field("deadline", stamp(s.Deadline))
	p.field("correlation", s.CorrelationID)
	p.field("payload", string(s.Payload))
	p.field("result", string(s.Result))
	if len(s.Actions) > 0 {
		p.paragraph()
		describeRecords(p, s.Actions)
	}
}

// why says what a message waits for, and what would move it.
func why(m store.Message) string {
	switch m.Waiting {
	case store.WaitOperator:
		return "It is dead, and waits for an operator to retry, revoke or resolve it."
	case store.WaitHandler:
		if m.Failures > 0 {
			return fmt.Sprintf("Its verdict's handler has failed, and is in backoff until %s.", stamp(m.Due))
		}
		return "Its verdict waits for a process that has the handler. Start one, or dismiss it."
	case store.WaitPause:
		return "Its consumer is paused, until `worker consumers resume`."
	case store.WaitBackoff:
		return fmt.Sprintf("It has failed, and is in backoff until %s.", stamp(m.Due))
	case store.WaitDelay:
		return fmt.Sprintf("Its sender has delayed it until %s.", cmp.Or(stamp(m.Due), "further notice"))
	case store.WaitKey:
		if m.Behind == uuid.Nil {
			return "It is parked behind a message of its key that is gone. `worker purge` frees it."
		}
		return fmt.Sprintf("Its key is held up by message %s, which has no verdict yet.", m.Behind)
	case store.WaitSilence:
		return "Its consumer is silent. Check that it runs and handles this type, and that the resend job runs."
	case store.WaitReply:
		return fmt.Sprintf("It was sent at %s, and awaits the reply.", stamp(m.Sent))
	case store.WaitRelay:
		return "It is due, and waits for a relay with room to send it, such as `worker run`."
	}
	return fmt.Sprintf("It settled at %s.", stamp(m.Settled))
}
