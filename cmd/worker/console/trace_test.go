package console_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestATracePagesALongHistory(t *testing.T) {
	s := newSite(t)
	s.startSagas(1)
	harness.Exec(t, s.db, `
		INSERT INTO amends.saga_history (saga, subject, what, detail, undo)
		SELECT id, 'pay', 'failed', 'try ' || i || '.', false FROM amends.sagas, generate_series(1, 1100) i ORDER BY i`)
	var want []string
	for i := range 1100 {
		want = append(want, fmt.Sprint(i+1))
	}
	const try = `try (\d+)\.`
	if got := s.get("/trace?id=order-0&q=try").find(try); !slices.Equal(got, want[:200]) {
		t.Errorf("the first page has %v", got)
	}
	if got := s.pages("/trace?id=order-0", try); !slices.Equal(got, want) {
		t.Errorf("the pages have %v", got)
	}
	if got := s.pages("/trace?id=order-0&q=TRY+110", try); !slices.Equal(got, []string{"110", "1100"}) {
		t.Errorf("the search finds %v", got)
	}
	s.get("/trace?id=order-0&q=refund").is(http.StatusOK, "No line matches")
	s.get("/trace?id=order-0&after=-1").is(http.StatusBadRequest, "earlier page")
	s.get("/saga?name=check+out&key=order-0").is(http.StatusOK, "the latest 1,000 entries")
}

func TestATraceOffersAWiderSearchOnlyIfThatCouldFindMore(t *testing.T) {
	s := newSite(t)
	s.dead(201, "shop", "Sale")
	const offer = `href="([^"]+)">Search the whole history`
	wider := s.get("/trace?id=Sale").is(http.StatusOK, "More than 200 messages").find(offer)[0]
	if a := s.get(wider); strings.Contains(a.body, "More than") || len(a.find(offer)) > 0 {
		t.Errorf("%s is still cut", wider)
	}
	// Each message was sent, has failed and waits. Its link does not depend on which page has its send.
	if got := len(s.pages(wider, `href="/messages/([^"]+)`)); got != 3*201 {
		t.Errorf("got %d links to messages, want %d", got, 3*201)
	}
}
