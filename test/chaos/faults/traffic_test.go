package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestTrafficTellsNotesFromVerdicts(t *testing.T) {
	t.Parallel()
	held, repeated, source := uuid.New(), uuid.New(), uuid.New()
	var traffic Traffic
	publish := func(id uuid.UUID, fields string) {
		traffic.record(fmt.Appendf(nil, `{"id":"%s","source":"urn:uuid:%s","consumer":"sell","sequence":"1","attempt":1,%s}`, id, source, fields))
	}
	start := time.Now()
	publish(held, fmt.Sprintf(`"holding":["%s"]`, held))
	publish(held, `"specversion":"1.0","type":"Sale","time":"2026-01-01T00:00:00Z","revoked":true`)
	publish(held, `"verdict":"applied"`)
	publish(repeated, `"specversion":"1.0","type":"Sale","time":"2026-01-01T00:00:00Z"`)
	publish(repeated, `"verdict":"applied"`)
	publish(repeated, `"verdict":"applied"`)
	end := time.Now()

	if notes, duplicates := traffic.holdingNotes(), traffic.duplicatesAnswered(); notes != 1 || duplicates != 1 {
		t.Errorf("got %d notes and %d duplicates, want one of each", notes, duplicates)
	}
	if !traffic.RevokedBetween(held, start, end) || traffic.RevokedBetween(repeated, start, end) || traffic.RevokedBetween(held, end, end.Add(time.Hour)) {
		t.Error("want one revoke, of the held message, at the time it was published")
	}
}

func TestOnlyALongRunMustReachEveryRarePath(t *testing.T) {
	t.Parallel()
	r := Report{Seconds: 120, RarePaths: []Total{{"parked", 3}, {"taken over", 0}}}
	if got := r.MissedPaths(); !slices.Equal(got, []string{"taken over"}) {
		t.Errorf("a long run missed %q", got)
	}
	r.Seconds = 30
	if got := r.MissedPaths(); got != nil {
		t.Errorf("a short run missed %q", got)
	}
}
