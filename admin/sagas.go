package admin

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/saga"
)

// A SagaVerb is something that an operator can ask of a saga's instance.
type SagaVerb string

// Each does what the method of saga.Engine with its name does.
const (
	RetrySaga  SagaVerb = "retry"
	SkipSaga   SagaVerb = "skip"
	CancelSaga SagaVerb = "cancel"
)

// A SagaChange is an operator's request to one instance.
type SagaChange struct {
	Verb SagaVerb `json:"verb"`
	Name string   `json:"name"`
	Key  string   `json:"key"`
	// Task is the stuck task to retry or skip. It may be left out.
	Task string `json:"task,omitempty"`
}

// ChangeSaga posts a request and records it, in one transaction. A process that
// has the saga's code carries it out. A cancel of an instance that is compensating or
// has been cancelled already wraps [saga.ErrTooLate], and is not recorded.
func (c *Client) ChangeSaga(ctx context.Context, change SagaChange, by Signature) error {
	return c.db.InTx(ctx, func(tx *pg.Tx) error {
		if change.Verb == CancelSaga {
			if err := refuseIdleCancel(ctx, tx, change.Name, change.Key); err != nil {
				return err
			}
		}
		raw, err := tx.Lend(ctx)
		if err != nil {
			return err
		}
		switch change.Verb {
		case RetrySaga:
			err = c.sagas.Retry(ctx, raw, change.Name, change.Key, change.Task)
		case SkipSaga:
			err = c.sagas.Skip(ctx, raw, change.Name, change.Key, change.Task)
		case CancelSaga:
			err = c.sagas.Cancel(ctx, raw, change.Name, change.Key, by.Reason)
		default:
			err = usageError("verb", "want retry, skip or cancel")
		}
		if err != nil {
			return plainQuotes(err, change.Name, change.Key, change.Task)
		}
		return by.record(ctx, tx, Action{Verb: string(change.Verb), Kind: kindSaga, Detail: change.Task}, sagaSubject(change.Name, change.Key))
	})
}

// refuseIdleCancel refuses a cancel that the engine would accept and then ignore.
// It locks the instance first, so of two cancels at once the second sees the first.
func refuseIdleCancel(ctx context.Context, tx *pg.Tx, name, key string) error {
	if err := cmp.Or(wire.CheckName("name", name), wire.CheckName("key", key)); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, adminsql.LockSaga, name, key); err != nil {
		return err
	}
	state, err := adminsql.ReadCancelState(ctx, tx, name, key)
	if why := idleCancel(state); err == nil && why != "" {
		err = fmt.Errorf("%w: saga %s for %s %s, so nothing was changed", saga.ErrTooLate, name, key, why)
	}
	return err
}

// idleCancel returns why a cancel would add nothing, or "".
func idleCancel(s adminsql.CancelState) string {
	switch {
	case s.Compensating && !s.HandledHere:
		return "is compensating already"
	case s.Requested:
		return "has been asked to cancel already"
	}
	return ""
}

// SagaNames lists the sagas that have been registered on this database.
func (c *Client) SagaNames(ctx context.Context) ([]string, error) {
	return read(ctx, c.db, func(tx *pg.Tx) ([]string, error) { return sagasql.SagaNames(ctx, tx) })
}

// Sagas lists instances. The default Limit is 100.
func (c *Client) Sagas(ctx context.Context, f saga.Filter) (Page[saga.Summary], error) {
	limit := pageSize(f.Limit)
	f.Limit = limit + 1
	found, err := c.sagas.List(ctx, f)
	if err != nil || len(found) > 0 || f.Name == "" {
		return newPage(found, limit, saga.Summary.Cursor), err
	}
	names, err := c.SagaNames(ctx)
	if err == nil && !slices.Contains(names, f.Name) {
		err = unknownName("saga", f.Name, names)
	}
	return newPage(found, limit, saga.Summary.Cursor), err
}

// A SagaDetail is an instance, with the actions on it.
type SagaDetail struct {
	saga.Instance
	Actions []Action `json:"actions"`
	// Cancellable means that a cancel would be accepted.
	Cancellable bool `json:"cancellable"`
	// RequestPending means that a retry or a skip has not been carried out yet, so another would be refused.
	RequestPending bool `json:"request_pending"`
}

// instanceHistory is how many entries [saga.Instance] has at most.
const instanceHistory = 1000

// HistoryCut reports whether History is at its limit, and so may lack the earliest entries.
func (s SagaDetail) HistoryCut() bool { return len(s.History) >= instanceHistory }

// MaySkip reports whether a skip of a task would be accepted. The task may be "" if just one is stuck.
func (s SagaDetail) MaySkip(task string) bool {
	stuck := slices.DeleteFunc(slices.Clone(s.Tasks), func(t saga.Task) bool { return !t.Stuck })
	if task == "" && len(stuck) == 1 {
		task = stuck[0].Name
	}
	return !s.RequestPending && slices.Contains(s.Skippable, task)
}

// Saga returns an instance. If there is none, its error wraps [saga.ErrNotFound].
func (c *Client) Saga(ctx context.Context, name, key string) (SagaDetail, error) {
	instance, err := c.sagas.Lookup(ctx, name, key)
	if err != nil {
		return SagaDetail{}, plainQuotes(err, name, key)
	}
	return read(ctx, c.db, func(tx *pg.Tx) (SagaDetail, error) {
		state, err := adminsql.ReadCancelState(ctx, tx, name, key)
		if err != nil {
			return SagaDetail{}, err
		}
		pending, err := pg.One(ctx, tx, pg.Scalar[bool], adminsql.HasRetryOrSkip, name, key)
		if err != nil {
			return SagaDetail{}, err
		}
		actions, err := actionsOn(ctx, tx, kindSaga, sagaSubject(name, key))
		cancellable := !instance.Status.Finished() && state.Handled && !state.Pivoted && idleCancel(state) == ""
		return SagaDetail{instance, actions, cancellable, pending}, err
	})
}

// SagaGraph returns the diagram of a version of a saga, or of the newest for 0.
func (c *Client) SagaGraph(ctx context.Context, name string, version int) (saga.Graph, error) {
	graph, err := c.sagas.Graph(ctx, name, version)
	return graph, plainQuotes(err, name)
}

// sagaSubject names an instance as it would be typed, so no two share a subject.
func sagaSubject(name, key string) string { return shellWord(name) + " " + shellWord(key) }

// sagaSubjectWords matches what sagaSubject returns.
var sagaSubjectWords = regexp.MustCompile(`^((?:'[^']*'|\\'|[^' \\])+) ((?s).+)$`)

// Saga returns the instance that the action changed, if it changed one.
func (a Action) Saga() (name, key string, ok bool) {
	words := sagaSubjectWords.FindStringSubmatch(a.Subject)
	if a.Kind != kindSaga || words == nil {
		return "", "", false
	}
	unquote := func(word string) string {
		return strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(word, "'"), "'"), `'\''`, "'")
	}
	return unquote(words[1]), unquote(words[2]), true
}
