package observe_test

import (
	"strings"
	"testing"

	"github.com/amends/amends/internal/cli/observe"
)

func TestOnlyAnEndpointThatWasGivenIsUsed(t *testing.T) {
	t.Parallel()
	const (
		base   = "OTEL_EXPORTER_OTLP_ENDPOINT"
		traces = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
		url    = "http://collector:4318"
	)
	type env = map[string]string
	for _, c := range []struct {
		env         env
		want, blame string
	}{
		{env{}, "", ""},
		{env{base: " \r", "OTEL_TRACES_EXPORTER": "otlp"}, "", ""},
		{env{base: url + "/\r"}, url + "/v1/traces", ""},
		{env{base: url + "/otlp", traces: ""}, url + "/otlp/v1/traces", ""},
		{env{base: "junk", traces: url}, url + "/", ""},
		{env{base: url, "OTEL_SDK_DISABLED": "TRUE"}, "", ""},
		{env{base: url, "OTEL_TRACES_EXPORTER": "none"}, "", ""},
		{env{base: url, "OTEL_TRACES_EXPORTER": "zipkin"}, "", "OTEL_TRACES_EXPORTER"},
		{env{base: url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "", "OTEL_EXPORTER_OTLP_PROTOCOL"},
		{env{base: "collector:4318"}, "", base},
		{env{base: "http://:4318"}, "", base},
		{env{base: url, traces: "http://user:secret@%zz"}, "", traces},
	} {
		got, err := observe.Collector(func(name string) string { return c.env[name] })
		blamed := ""
		if err != nil {
			blamed, _, _ = strings.Cut(err.Error(), ":")
		}
		if got != c.want || blamed != c.blame || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %q and %v, want %q and an error about %q", c.env, got, err, c.want, c.blame)
		}
	}
}
