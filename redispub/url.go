package redispub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

var errMalformedURL = errors.New("malformed Redis URL: write it as redis://[user:password@]host:port, " +
	"with punctuation in the password percent-encoded")

// parseURL keeps the password out of its errors, and out of the parts of the
// URL that later errors quote.
func parseURL(raw string) (*redis.Options, error) {
	raw = strings.TrimSpace(raw)
	u, err := url.Parse(raw)
	if err != nil || u.Scheme == "" || u.Opaque != "" {
		return nil, errMalformedURL // Not err, which quotes the URL.
	}
	// An unescaped / ? or # in a password ends the host early, and leaves the
	// password's halves to be taken for an address and a path.
	if strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return nil, errMalformedURL
	}
	options, err := redis.ParseURL(raw)
	if err != nil {
		return nil, fmt.Errorf("malformed Redis URL: %w", err)
	}
	return options, nil
}

// tune fills in what the URL left open.
func tune(o *redis.Options, timeout time.Duration) {
	o.ContextTimeoutEnabled = true
	o.DialTimeout = cmp.Or(o.DialTimeout, timeout)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, timeout)
	// Callers retry on their own schedule, and a retry here would repeat frames.
	o.MaxRetries = cmp.Or(o.MaxRetries, -1)
	o.DialerRetries = cmp.Or(o.DialerRetries, 1)
	// Nothing here needs RESP3, whose push handling costs a peek at each reply.
	o.Protocol = cmp.Or(o.Protocol, 2)
	// These cost a blocking DNS lookup, and commands that Redis 7.0 refuses.
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	o.DisableIdentity = true
}
