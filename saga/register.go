package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

// Register checks a definition, stores its shape, and has the engine serve it.
// Call it before running the engine, its outbox or its inbox.
//
// It refuses a version that is stored with other steps or states. A call that
// fails changes nothing.
func Register[D any](ctx context.Context, e *Engine, definition Definition[D]) (*Saga[D], error) {
	plan, err := Check(definition)
	if err != nil {
		return nil, fmt.Errorf("register %w", err)
	}
	s := &served{Definition: core.Open(plan), slots: make(chan struct{}, e.config.Calls)}
	if err := e.register(ctx, s, plan); err != nil {
		return nil, fmt.Errorf("register saga %q, version %d: %w", s.Name, s.Version, err)
	}
	return &Saga[D]{e, s.version()}, nil
}

func (e *Engine) register(ctx context.Context, s *served, plan Plan) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	sends := func(step core.Step) bool { return step.Do.Kind == core.Remote || step.Undo.Kind == core.Remote }
	switch i := slices.IndexFunc(s.Steps, sends); {
	case e.sealed:
		return errors.New("register it before Run")
	case e.definition(s.version()) != nil:
		return errors.New("it is registered already")
	case i >= 0 && e.config.Outbox == nil:
		return fmt.Errorf("step %q is remote, and the engine has no Outbox", s.Steps[i].Name)
	}
	// A handler cannot be taken back, so the handlers come after every check. The
	// definition is rolled back if they are refused.
	err := e.db.InTx(ctx, func(tx *pg.Tx) error {
		if err := define(ctx, tx, plan); err != nil {
			return err
		}
		return e.addHandlers(s.Events)
	})
	if err != nil {
		return err
	}
	s.telemetry = e.telemetry.Saga(s.Name, string(core.Completed), string(core.Compensated))
	e.served = append(e.served, s)
	slices.SortFunc(e.served, func(a, b *served) int { return cmp.Or(cmp.Compare(a.Name, b.Name), b.Version-a.Version) })
	return nil
}

// addHandlers registers the engine with its outbox, and with its inbox for each
// of the events, where it has not done so yet. The caller holds e.mu.
func (e *Engine) addHandlers(events []core.Event) error {
	var types []string
	for _, event := range events {
		if e.config.Inbox == nil || slices.Contains(e.subscribed, event.Type) {
			continue
		}
		// A nil handler is always refused, and the error says whether the type has one.
		err := inbox.Handle(e.config.Inbox, message.Define[json.RawMessage, message.None](event.Type), nil)
		if errors.Is(err, attempt.ErrRegistered) {
			return err
		}
		types = append(types, event.Type)
	}
	if e.config.Outbox != nil && !e.listening {
		if err := outbox.Listen(e.config.Outbox, sagasql.SagaListener, e.hear); err != nil {
			return err
		}
		e.listening = true
	}
	for _, messageType := range types {
		if err := e.subscribe(messageType); err != nil {
			return err
		}
		e.subscribed = append(e.subscribed, messageType)
	}
	return nil
}

// definition returns a served version, or nil. The caller holds e.mu, or runs
// once e is sealed.
func (e *Engine) definition(version sagasql.SagaVersion) *served {
	for _, s := range e.served {
		if s.version() == version {
			return s
		}
	}
	return nil
}

// A hearer is a saga that correlates some type of event.
type hearer struct {
	version sagasql.SagaVersion
	event   *core.Event
	starts  bool
}

// hearers returns a hearer for each saga name, by the newest version that knows
// the type. Only the newest of all starts instances.
func (e *Engine) hearers(messageType string) (hearers []hearer) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for i, s := range e.served {
		newest := i == 0 || e.served[i-1].Name != s.Name
		found := len(hearers) > 0 && hearers[len(hearers)-1].version.Name == s.Name
		if event := s.Event(messageType); event != nil && !found {
			hearers = append(hearers, hearer{s.version(), event, event.Starts && newest})
		}
	}
	return hearers
}
