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

// Register checks a definition, stores its shape, and adds it to the engine.
// Call it before running the engine, its outbox or its inbox.
//
// It refuses a version that is stored with other steps or states. A call that
// fails changes nothing.
func Register[D any](ctx context.Context, e *Engine, definition Definition[D]) (*Saga[D], error) {
	plan, err := Check(definition)
	if err != nil {
		return nil, fmt.Errorf("register %w", err)
	}
	s := &registered{Definition: core.Open(plan), slots: make(chan struct{}, e.config.Calls)}
	if err := e.register(ctx, s, plan); err != nil {
		return nil, fmt.Errorf("register saga %q, version %d: %w", s.Name, s.Version, err)
	}
	return &Saga[D]{e, s.version()}, nil
}

func (e *Engine) register(ctx context.Context, s *registered, plan Plan) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	sends := func(step core.Step) bool { return step.Do.Kind == core.Remote || step.Undo.Kind == core.Remote }
	branches := s.Branches()
	switch i := slices.IndexFunc(branches, sends); {
	case e.sealed:
		return errors.New("register it before Run")
	case e.definition(s.version()) != nil:
		return errors.New("it is registered already")
	case i >= 0 && e.config.Outbox == nil:
		return fmt.Errorf("step %q is remote, and the engine has no Outbox", branches[i].Name)
	}
	// A handler cannot be unregistered, so the handlers are added after every check. If adding
	// them fails, the stored definition is rolled back.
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
	e.definitions = append(e.definitions, s)
	slices.SortFunc(e.definitions, func(a, b *registered) int { return cmp.Or(cmp.Compare(a.Name, b.Name), b.Version-a.Version) })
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
		if err := outbox.Listen(e.config.Outbox, sagasql.SagaListener, e.onVerdict); err != nil {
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

// definition returns a registered version, or nil. The caller holds e.mu, or runs
// once e is sealed.
func (e *Engine) definition(version sagasql.SagaVersion) *registered {
	for _, s := range e.definitions {
		if s.version() == version {
			return s
		}
	}
	return nil
}

// A recipient is a saga that correlates some type of event.
type recipient struct {
	version sagasql.SagaVersion
	event   *core.Event
	starts  bool
}

// recipients returns, for each saga name, the newest version that correlates the type. That
// version starts instances only if it is also the saga's newest version.
func (e *Engine) recipients(messageType string) (recipients []recipient) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for i, s := range e.definitions {
		newest := i == 0 || e.definitions[i-1].Name != s.Name
		found := len(recipients) > 0 && recipients[len(recipients)-1].version.Name == s.Name
		if event := s.Event(messageType); event != nil && !found {
			recipients = append(recipients, recipient{s.version(), event, event.Starts && newest})
		}
	}
	return recipients
}
