package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/saga/internal/patch"
)

// An instance with many branches changes a little of its data and progress at each verdict.
// Writing both in full each time would make its WAL grow with the square of their number. So
// while it has many, the two columns stay as they are, and each move adds a patch.
const (
	// minPatchedBranches and minPatchedBytes say when an instance is large enough for that.
	minPatchedBranches = 32
	minPatchedBytes    = 2000
	// maxPatches limits the work of loading an instance. The next move writes it in full.
	maxPatches = 64
)

// documents are an instance's data and progress, as JSON.
type documents struct{ data, progress []byte }

type documentPatches struct {
	Data     patch.Patch `json:"data"`
	Progress patch.Patch `json:"progress"`
}

// patched returns the documents with their stored patches applied. After an error they are unchanged.
func (d documents) patched(stored []string) (documents, error) {
	current := d
	for _, encoded := range stored {
		var patches documentPatches
		decodeErr := json.Unmarshal([]byte(encoded), &patches)
		data, dataErr := patches.Data.Apply(current.data)
		progress, progressErr := patches.Progress.Apply(current.progress)
		if err := errors.Join(decodeErr, dataErr, progressErr); err != nil {
			return d, fmt.Errorf("its data or progress was edited while it had a patch: %w", err)
		}
		current = documents{data, progress}
	}
	return current, nil
}

// documentsOf returns a row's current documents. A patch that does not apply is left out: it
// makes the instance stuck, and the history says so.
func documentsOf(row *sagasql.SagaRow) documents {
	current, _ := documents{row.Data, row.Progress}.patched(row.Patches)
	return current
}

// patchTo returns the patch that leads to next, or "" if next should be written in full.
func (d documents) patchTo(next documents) string {
	size := len(next.data) + len(next.progress)
	if size < minPatchedBytes {
		return ""
	}
	encoded, err := json.Marshal(documentPatches{patch.Diff(d.data, next.data), patch.Diff(d.progress, next.progress)})
	if err != nil || len(encoded) > size/2 {
		return ""
	}
	return string(encoded)
}

// mayPatch reports whether the move may be stored as a patch. A change of status or state is
// written in full, since the checks of a cancel, retry or skip read the columns as they are.
func (m *move) mayPatch() bool {
	branches := len(m.instance.Commands)
	for _, fan := range m.instance.Fans {
		branches += fan.Count
	}
	return branches > minPatchedBranches && m.patches < maxPatches && Status(m.row.Status) != Stuck &&
		string(m.instance.Status) == m.row.Status && m.instance.State == m.row.State
}

// saveDocuments stores the move's data and progress as a patch, or else puts them in s.
func (m *move) saveDocuments(ctx context.Context, tx *pg.Tx, s *sagasql.SagaMove) error {
	if m.damaged {
		s.Data, s.Progress, s.Patched = string(m.row.Data), string(m.row.Progress), m.row.Patched
		return nil
	}
	progress, err := json.Marshal(m.instance.Progress)
	if err != nil {
		return err
	}
	var changes string
	if m.mayPatch() {
		changes = m.stored.patchTo(documents{m.instance.Data, progress})
	}
	s.Patched = changes != ""
	// Before a first patch, this deletes any that were left when someone cleared patch_turn by hand.
	if s.Patched != m.row.Patched {
		if err := sagasql.DropPatches(ctx, tx, m.row.ID); err != nil {
			return err
		}
	}
	if s.Patched {
		return sagasql.AddPatch(ctx, tx, m.row.ID, m.patches, changes)
	}
	s.Data, s.Progress = string(m.instance.Data), string(progress)
	return nil
}
