package saga

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/saga/internal/core"
)

// summarizeAll summarizes instances, with the failures of their commands. Only the outbox
// knows those, until a command goes dead.
func summarizeAll(ctx context.Context, tx *pg.Tx, rows []sagasql.SagaRow) ([]Summary, error) {
	type sender struct {
		summary *Summary
		command core.Command
	}
	summaries, senders := make([]Summary, len(rows)), map[uuid.UUID]sender{}
	var ids []uuid.UUID
	for i := range rows {
		var progress core.Progress
		summaries[i], progress = summarize(&rows[i])
		for _, command := range progress.Commands {
			senders[command.ID], ids = sender{&summaries[i], command}, append(ids, command.ID)
		}
	}
	if len(ids) == 0 {
		return summaries, nil
	}
	failures, err := sagasql.CommandFailures(ctx, tx, ids)
	for _, f := range failures {
		s, command := senders[f.ID].summary, senders[f.ID].command
		switch i := slices.IndexFunc(s.Tasks, func(t Task) bool { return t.Message == f.ID }); {
		case i < 0:
			s.Tasks = append(s.Tasks, Task{Name: command.Type, Message: f.ID, Failures: f.Failures, Error: f.Error})
		case !s.Tasks[i].Stuck:
			s.Tasks[i].Failures, s.Tasks[i].Error = f.Failures, f.Error
		}
	}
	return summaries, err
}
