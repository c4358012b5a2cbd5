package saga

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/saga/internal/patch"
)

// An instance with many branches changes a little of its data and progress at each verdict.
// Writing both in full each time would make its WAL grow with the square of their number. So
// while it has many, the two columns stay as they are, and amends.sagas.patch holds the changes.
const (
	// minPatchedBranches and minPatchedBytes say when an instance is large enough for that.
	minPatchedBranches = 32
	minPatchedBytes    = 2000
	// maxPatchBytes keeps the patch within its row. Past it, the documents are written in full.
	maxPatchBytes = 1400
)

// documents are an instance's data and progress, as JSON.
type documents struct{ data, progress []byte }

type documentPatches struct {
	Data     patch.Patch `json:"data"`
	Progress patch.Patch `json:"progress"`
}

// patched returns the documents with a stored patch applied. After an error they are unchanged.
func (d documents) patched(stored []byte) (documents, error) {
	if len(stored) == 0 {
		return d, nil
	}
	var patches documentPatches
	decodeErr := json.Unmarshal(stored, &patches)
	data, dataErr := patches.Data.Apply(d.data)
	progress, progressErr := patches.Progress.Apply(d.progress)
	if err := errors.Join(decodeErr, dataErr, progressErr); err != nil {
		return d, fmt.Errorf("its data or progress was edited while it had a patch: %w", err)
	}
	return documents{data, progress}, nil
}

// documentsOf returns a row's current documents. A patch that does not apply is left out: it
// makes the instance stuck, and the history says so.
func documentsOf(row *sagasql.SagaRow) documents {
	current, _ := documents{row.Data, row.Progress}.patched(row.Patch)
	return current
}

// patchTo returns the patch that leads to next, or nil if next should be written in full.
func (d documents) patchTo(next documents) []byte {
	if len(next.data)+len(next.progress) < minPatchedBytes {
		return nil
	}
	encoded, err := json.Marshal(documentPatches{patch.Diff(d.data, next.data), patch.Diff(d.progress, next.progress)})
	if err != nil || len(encoded) > maxPatchBytes {
		return nil
	}
	return encoded
}

// mayPatch reports whether the move may be stored as a patch. A change of status or state is
// written in full, since the checks of a cancel, retry or skip read the columns as they are.
func (m *move) mayPatch() bool {
	branches := len(m.instance.Commands)
	for _, fan := range m.instance.Fans {
		branches += fan.Count
	}
	return branches > minPatchedBranches && Status(m.row.Status) != Stuck &&
		string(m.instance.Status) == m.row.Status && m.instance.State == m.row.State
}
