package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestTheWorkerShowsItsDrawnTokenOnceAndOpensOnlyItsProbes(t *testing.T) {
	t.Parallel()
	worker := emptyWorld(t).start("worker")
	var shown []string
	testenv.Eventually(t, "the token is shown", func() bool {
		shown = regexp.MustCompile(`console's token.*: (\w+)\n`).FindStringSubmatch(worker.Log())
		return shown != nil
	})
	for _, c := range []struct {
		path, token string
		want        int
	}{{"/", "", 401}, {"/", shown[1], 200}, {"/healthz", "", 200}, {"/readyz", "", 200}, {"/metrics", "", 200}} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+worker.Listen+c.path, nil)
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+c.token)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != c.want {
			t.Errorf("%s with token %q: got %d, want %d", c.path, c.token, response.StatusCode, c.want)
		}
	}
	if n := strings.Count(worker.Log(), shown[1]); n != 1 {
		t.Errorf("the token was shown %d times", n)
	}
}
