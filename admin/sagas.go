package admin

import (
	"context"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/pg"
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
func (d *Client) ChangeSaga(ctx context.Context, c SagaChange, by Signature) error {
	return d.db.InTx(ctx, func(tx *pg.Tx) error {
		raw, err := tx.Lend(ctx)
		if err != nil {
			return err
		}
		switch c.Verb {
		case RetrySaga:
			err = d.Sagas.Retry(ctx, raw, c.Name, c.Key, c.Task)
		case SkipSaga:
			err = d.Sagas.Skip(ctx, raw, c.Name, c.Key, c.Task)
		case CancelSaga:
			err = d.Sagas.Cancel(ctx, raw, c.Name, c.Key, by.Reason)
		default:
			err = misuse("verb", "want retry, skip or cancel")
		}
		if err != nil {
			return err
		}
		action := adminsql.Action{Operator: by.Operator, Verb: string(c.Verb), Kind: adminsql.KindSaga, Detail: c.Task, Reason: by.Reason}
		return adminsql.RecordAction(ctx, tx, action, sagaSubject(c.Name, c.Key))
	})
}

// SagaActions returns what operators last did to an instance, newest first.
func (d *Client) SagaActions(ctx context.Context, name, key string) ([]adminsql.Record, error) {
	records, err := read(ctx, d.db, func(tx *pg.Tx) ([]adminsql.Record, error) {
		return adminsql.RecordsOf(ctx, tx, adminsql.KindSaga, sagaSubject(name, key), shownActions)
	})
	return OrEmpty(records), err
}

// sagaSubject names an instance as it would be typed, so no two share a subject.
func sagaSubject(name, key string) string { return shellWord(name) + " " + shellWord(key) }
