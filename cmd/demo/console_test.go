package main

import (
	"io"
	"net/http"
	"strings"

	"github.com/amends/amends/internal/testenv"
)

// expectConsoleWithTraffic opens the console as the demo's output says to.
func (s *show) expectConsoleWithTraffic() {
	s.Helper()
	page := strings.TrimPrefix(s.expect(`The console: \S+`), "The console: ") + "messages?state=applied&q=saucer"
	token := strings.Fields(s.expect(`token: +\w+\n`))[1]
	testenv.Eventually(s, "the console lists a sale", func() bool {
		request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, page, nil)
		s.must(err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		s.must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		s.must(err)
		return strings.Contains(string(body), "ProductMessage")
	})
}
