package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga/internal/core"
)

// ErrNotFound is wrapped where there is no such instance or definition.
var ErrNotFound = errors.New("not found")

// Status is the overall state of an instance.
type Status string

const (
	// Running means that it is going forward.
	Running Status = "running"
	// Compensating means that it is undoing its steps.
	Compensating Status = "compensating"
	// Completed means that it has finished successfully.
	Completed Status = "completed"
	// Compensated means that everything that it did has been undone.
	Compensated Status = "compensated"
	// Stuck means that some part of it waits for [Engine.Retry] or [Engine.Skip].
	Stuck Status = "stuck"
	// Unstarted means that there is no instance yet, only events kept for one.
	Unstarted Status = "unstarted"
)

// Finished reports whether the status is Completed or Compensated.
func (s Status) Finished() bool { return core.Status(s).Finished() }

// A Summary says where an instance is.
type Summary struct {
	Name    string `json:"name"`
	Key     string `json:"key"`
	Version int    `json:"version"`
	Status  Status `json:"status"`
	// State is a machine's state, or the step or compensation in progress.
	State string `json:"state"`
	// Reason says why it started to compensate, if it did.
	Reason        string    `json:"reason,omitempty"`
	CorrelationID string    `json:"correlation_id"`
	CreateTime    time.Time `json:"create_time"`
	UpdateTime    time.Time `json:"update_time"`
	// Tasks are its work in progress.
	Tasks []Task `json:"tasks,omitempty"`
}

// A Task is a step or a compensation in progress, or a machine's transition or command
// that has failed.
type Task struct {
	Name string `json:"name"`
	// Message is the command whose verdict it waits for, if any.
	Message  uuid.UUID `json:"message,omitzero"`
	Failures int       `json:"failures,omitempty"`
	// Error is the latest failure, or why it is stuck.
	Error     string    `json:"error,omitempty"`
	RetryTime time.Time `json:"retry_time,omitzero"`
	Stuck     bool      `json:"stuck,omitempty"`
}

// An Instance is all that is known of one run of a saga. After a purge, only its
// Summary is left.
type Instance struct {
	Summary
	Data json.RawMessage `json:"data,omitempty"`
	// Timers are by name. The engine's own are "timeout" and "deadline".
	Timers map[string]time.Time `json:"timers,omitempty"`
	// Skippable names the stuck tasks that the instance could go on without. [Engine.Skip]
	// refuses the others.
	Skippable []string `json:"skippable,omitempty"`
	// Kept is the first 100 events, verdicts and requests that it has yet to act on.
	Kept []Entry `json:"kept,omitempty"`
	// UndoFailures is every failure and rejection of a compensation.
	UndoFailures []Entry `json:"undo_failures,omitempty"`
	// History is its latest 1,000 entries, oldest first.
	History []Entry `json:"history"`
}

const keptLimit, historyLimit = 100, 1000

// An Entry is a line of an instance's history, for people to read.
type Entry struct {
	Time time.Time `json:"time"`
	// Subject is a step, a trigger or a type of message, or "" for the whole saga.
	Subject string    `json:"subject,omitempty"`
	What    string    `json:"what"`
	Detail  string    `json:"detail,omitempty"`
	Message uuid.UUID `json:"message,omitzero"`
}

func (e Entry) String() string {
	return core.Entry{Subject: e.Subject, What: core.What(e.What), Detail: e.Detail}.String()
}

// Lookup answers "where is this order?". It needs none of the saga's code.
func (e *Engine) Lookup(ctx context.Context, name, key string) (Instance, error) {
	instance, err := pg.Get(ctx, e.db, func(tx *pg.Tx) (Instance, error) {
		if err := cmp.Or(wire.CheckName("name", name), wire.CheckName("key", key)); err != nil {
			return Instance{}, err
		}
		return lookup(ctx, tx, name, key)
	})
	if err != nil {
		return Instance{}, fmt.Errorf("look up saga %.255q for %.255q: %w", name, key, err)
	}
	return instance, nil
}

// lookup reads the instance before its history, so the history includes every entry that led
// to the state that was read.
func lookup(ctx context.Context, tx *pg.Tx, name, key string) (Instance, error) {
	rows, err := sagasql.FindSagas(ctx, tx, sagasql.SagaFilter{Name: name, Key: key, Limit: 1})
	if err != nil || len(rows) == 0 {
		return Instance{}, cmp.Or(err, ErrNotFound)
	}
	summaries, err := summarizeAll(ctx, tx, rows)
	if err != nil {
		return Instance{}, err
	}
	_, progress := summarize(&rows[0])
	instance := Instance{Summary: summaries[0], Data: documentsOf(&rows[0]).data, Timers: progress.Timers, History: []Entry{}}
	if instance.Skippable, err = skippable(ctx, tx, &rows[0], progress); err != nil {
		return Instance{}, err
	}

	kept, err := sagasql.KeptMail(ctx, tx, rows[0].ID, keptLimit)
	if err != nil {
		return Instance{}, err
	}
	for _, l := range kept {
		trigger := core.Trigger{Kind: core.TriggerKind(l.What), Name: l.Subject}
		instance.Kept = append(instance.Kept, Entry{l.Time.UTC(), trigger.String(), "kept", l.Detail, l.Message})
	}
	history, err := sagasql.SagaHistory(ctx, tx, rows[0].ID, historyLimit)
	for i, l := range history {
		entry := Entry{l.Time.UTC(), l.Subject, l.What, l.Detail, l.Message}
		if what := core.What(l.What); l.Undo && (what == core.WasFailed || what == core.WasRejected) {
			instance.UndoFailures = append(instance.UndoFailures, entry)
		}
		if i >= len(history)-historyLimit {
			instance.History = append(instance.History, entry)
		}
	}
	return instance, err
}

func skippable(ctx context.Context, tx *pg.Tx, row *sagasql.SagaRow, progress core.Progress) ([]string, error) {
	if Status(row.Status) != Stuck {
		return nil, nil
	}
	// The instance can be shown even if someone has deleted its definition.
	graph, err := readGraph(ctx, tx, row.SagaVersion)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range progress.AllTasks() {
		if t.Stuck && checkSkip(graph, row.State, progress, t.Trigger) == nil {
			names = append(names, t.Name)
		}
	}
	return names, nil
}

func summarize(row *sagasql.SagaRow) (Summary, core.Progress) {
	var progress core.Progress
	// Damaged progress makes the instance stuck, and its history says so.
	_ = wire.Unmarshal("progress", documentsOf(row).progress, &progress)
	s := Summary{
		Name: row.Name, Key: row.Key, Version: row.Version, Status: Status(row.Status), State: row.State,
		Reason: progress.Reason, CorrelationID: row.CorrelationID, CreateTime: row.CreateTime.UTC(), UpdateTime: row.UpdateTime.UTC(),
	}
	for _, t := range progress.AllTasks() {
		s.Tasks = append(s.Tasks, Task{t.Name, t.Message, t.Failures, t.Error, t.RetryTime.UTC(), t.Stuck})
	}
	return s, progress
}

// A Filter selects instances. A field that is left zero matches all.
type Filter struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	Name, Key string
	Status    Status
	// KeyContains is a part of the key. The case of ASCII letters does not matter.
	KeyContains string
	// OldestFirst reverses the order.
	OldestFirst bool
	// After is the [Summary.Cursor] of the instance to continue after.
	After string
	// Limit is 100 if zero.
	Limit int
}

// Cursor returns the [Filter.After] that continues a list after this instance.
func (s Summary) Cursor() string { return url.Values{"name": {s.Name}, "key": {s.Key}}.Encode() }

func parseCursor(text string) (name, key string, err error) {
	values, err := url.ParseQuery(text)
	name, key = values.Get("name"), values.Get("key")
	if text != "" && cmp.Or(err, wire.CheckName("name", name), wire.CheckName("key", key)) != nil {
		return "", "", fmt.Errorf("%w cursor: it is not one that an earlier page gave", message.ErrInvalid)
	}
	return name, key, nil
}

// List returns the instances that match a filter, newest first.
func (e *Engine) List(ctx context.Context, f Filter) ([]Summary, error) {
	afterName, afterKey, err := parseCursor(f.After)
	err = cmp.Or(err, wire.CheckOptionalName("name", f.Name), wire.CheckOptionalName("key", f.Key), wire.CheckOptionalName("key", f.KeyContains))
	statuses := []Status{Running, Compensating, Completed, Compensated, Stuck, Unstarted}
	if f.Status != "" && !slices.Contains(statuses, f.Status) {
		err = fmt.Errorf("%w status %.255q: use one of %v", message.ErrInvalid, f.Status, statuses)
	}
	var summaries []Summary
	if err == nil {
		summaries, err = pg.Get(ctx, e.db, func(tx *pg.Tx) ([]Summary, error) {
			rows, err := sagasql.FindSagas(ctx, tx, sagasql.SagaFilter{
				Name: f.Name, Key: f.Key, Status: string(f.Status), Limit: cmp.Or(max(f.Limit, 0), 100),
				KeyContains: f.KeyContains, OldestFirst: f.OldestFirst, AfterName: afterName, AfterKey: afterKey,
			})
			if err != nil {
				return nil, err
			}
			return summarizeAll(ctx, tx, rows)
		})
	}
	if err != nil {
		return nil, fmt.Errorf("list sagas: %w", err)
	}
	return summaries, nil
}

// Graph returns the stored graph of a version, or for version 0 of the newest.
func (e *Engine) Graph(ctx context.Context, name string, version int) (Graph, error) {
	graph, err := pg.Get(ctx, e.db, func(tx *pg.Tx) (Graph, error) {
		return readGraph(ctx, tx, sagasql.SagaVersion{Name: name, Version: version})
	})
	if err != nil {
		return Graph{}, fmt.Errorf("read the graph of saga %.255q: %w", name, err)
	}
	return graph, nil
}

func readGraph(ctx context.Context, tx *pg.Tx, version sagasql.SagaVersion) (graph Graph, err error) {
	stored, err := sagasql.SagaGraph(ctx, tx, version)
	if err != nil || stored == nil {
		return Graph{}, cmp.Or(err, ErrNotFound)
	}
	err = json.Unmarshal(stored, &graph)
	return graph, err
}
