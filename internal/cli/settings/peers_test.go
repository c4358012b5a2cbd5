package settings

import (
	"slices"
	"strings"
	"testing"
)

func TestPeersAreReadWithoutAPasswordReachingAnError(t *testing.T) {
	t.Parallel()
	var peers Peers
	err := peers.Decode("sell=postgres://a/sell?sslmode=disable \n\tmail=postgresql://b/mail")
	if want := (Peers{{"sell", "postgres://a/sell?sslmode=disable"}, {"mail", "postgresql://b/mail"}}); err != nil || !slices.Equal(peers, want) {
		t.Errorf("got %v, %v", peers, err)
	}
	for text, cause := range map[string]string{
		"postgres://u:secret@a/sell":                          "entry 1: want name=url",
		"postgres://u:secret@a/sell?sslmode=disable":          "entry 1: want name=url",
		"=postgres://u:secret@a/sell":                         "entry 1: want name=url",
		"sell=redis://u:secret@a":                             "entry 1: want a URL",
		"sell=postgres://u:secret/x@a/sell":                   "entry 1: not a valid URL",
		"sell=postgres://u:12 secret=x@a/sell":                "entry 2: want a URL",
		"a=postgres://a/a,b=postgres://b/b?password=secret":   "separate the entries with spaces",
		"sell=postgres://a/a sell=postgres://u:secret@a/sell": "entry 2: an earlier entry",
	} {
		if err := peers.Decode(text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: want an error about %q, got %v", text, cause, err)
		}
	}
}
