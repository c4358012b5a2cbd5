package admin

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/amends/amends/internal/wire"
)

// ParseHeaders reads pairs of the form NAME=VALUE, for [Filter.Headers].
func ParseHeaders(pairs ...string) (map[string]string, error) {
	headers := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if _, repeated := headers[name]; !ok || repeated {
			return nil, &UsageError{What: "header", Err: errors.New("want NAME=VALUE, and each name once")}
		}
		headers[name] = value
	}
	if err := wire.CheckHeaders(headers); err != nil {
		return nil, &UsageError{What: "header", Err: plainQuotes(err, slices.Collect(maps.Keys(headers))...)}
	}
	return headers, nil
}
