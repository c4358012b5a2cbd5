package admin

import (
	"context"
	"slices"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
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
// has the saga's code carries it out.
func (c *Client) ChangeSaga(ctx context.Context, change SagaChange, by Signature) error {
	return c.db.InTx(ctx, func(tx *pg.Tx) error {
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
			return err
		}
		return by.record(ctx, tx, Action{Verb: string(change.Verb), Kind: kindSaga, Detail: change.Task}, sagaSubject(change.Name, change.Key))
	})
}

// SagaNames lists the sagas that have been registered on this database.
func (c *Client) SagaNames(ctx context.Context) ([]string, error) {
	return read(ctx, c.db, func(tx *pg.Tx) ([]string, error) { return sagasql.SagaNames(ctx, tx) })
}

// Sagas lists instances, newest first. The default Limit is 100.
func (c *Client) Sagas(ctx context.Context, f saga.Filter) (Page[saga.Summary], error) {
	limit := pageSize(f.Limit)
	f.Limit = limit + 1
	found, err := c.sagas.List(ctx, f)
	if err != nil || len(found) > 0 || f.Name == "" {
		return newPage(found, limit), err
	}
	names, err := c.SagaNames(ctx)
	if err == nil && !slices.Contains(names, f.Name) {
		err = unknownName("saga", f.Name, names)
	}
	return newPage(found, limit), err
}

// A SagaDetail is an instance, with the latest actions on it.
type SagaDetail struct {
	saga.Instance
	Actions []Action `json:"actions"`
}

// Saga returns an instance. If there is none, its error wraps [saga.ErrNotFound].
func (c *Client) Saga(ctx context.Context, name, key string) (SagaDetail, error) {
	instance, err := c.sagas.Lookup(ctx, name, key)
	if err != nil {
		return SagaDetail{}, err
	}
	actions, err := read(ctx, c.db, func(tx *pg.Tx) ([]Action, error) { return actionsOn(ctx, tx, kindSaga, sagaSubject(name, key)) })
	return SagaDetail{instance, actions}, err
}

// SagaGraph returns the diagram of a version of a saga, or of the newest for 0.
func (c *Client) SagaGraph(ctx context.Context, name string, version int) (saga.Graph, error) {
	return c.sagas.Graph(ctx, name, version)
}

// sagaSubject names an instance as it would be typed, so no two share a subject.
func sagaSubject(name, key string) string { return shellWord(name) + " " + shellWord(key) }
