package outbox

import (
	"reflect"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/wire"
)

func TestNotesThatPileUpNameEachMessageOnceAndEndWithTheNewest(t *testing.T) {
	a, b, c := uuid.New(), uuid.New(), uuid.New()
	got := withoutRepeats([]wire.Holding{
		{IDs: []uuid.UUID{a, b}, Room: 500}, {IDs: []uuid.UUID{b}, Room: 50}, {IDs: []uuid.UUID{b, c}, Room: 2},
	})
	want := []wire.Holding{{IDs: []uuid.UUID{a}, Room: 500}, {IDs: []uuid.UUID{b, c}, Room: 2}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
