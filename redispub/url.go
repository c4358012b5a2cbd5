package redispub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

var errMalformedURL = errors.New("malformed Redis URL: write it as redis://[user:password@]host:port, " +
	"with punctuation in the password percent-encoded")

// poolSize leaves room for publishing beside the subscriptions to streams, which
// each keep a connection busy. Connections are opened only as they are needed.
const poolSize = 1024

// newClient returns the kind of client that the URL asks for.
func newClient(raw string, timeout time.Duration) (redis.UniversalClient, error) {
	u, err := parseURL(raw)
	if err != nil {
		return nil, err
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformedURL // Not err, which quotes the value.
	}
	files, err := takeTLSFiles(query, u.Scheme)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL's %w", err)
	}
	cluster, err := strconv.ParseBool(cmp.Or(take(query, "cluster"), "false"))
	if err != nil {
		return nil, errors.New("malformed Redis URL: cluster must be true or false")
	}
	open := openServer
	switch {
	case query.Has("master_name"):
		open = openSentinel
	case cluster || query.Has("addr"):
		open = openCluster
	}
	setDefaults(query, timeout)
	u.RawQuery = query.Encode()
	client, err := open(u.String(), files)
	switch {
	case err == nil:
		return client, nil
	case query.Has("password") && strings.Contains(err.Error(), "unexpected option"):
		// What follows an unescaped & in the password would be named as the option.
		return nil, errors.New("malformed Redis URL: a parameter is unknown, or the password has an & that is not percent-encoded")
	}
	return nil, fmt.Errorf("malformed Redis URL: %w", err)
}

// parseURL keeps the password out of its errors, and out of the parts of the
// URL that later errors quote.
func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Scheme == "" || u.Opaque != "" {
		return nil, errMalformedURL // Not err, which quotes the URL.
	}
	// An unescaped / ? or # in a password ends the host early, and leaves the
	// password's halves to be taken for an address and a path.
	if strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return nil, errMalformedURL
	}
	return u, nil
}

// take removes a parameter that go-redis does not know, and returns its value.
func take(query url.Values, name string) string {
	defer query.Del(name)
	return query.Get(name)
}

// setDefaults sets the parameters that the URL does not have.
func setDefaults(query url.Values, timeout time.Duration) {
	for name, value := range map[string]string{
		"dial_timeout": timeout.String(),
		"read_timeout": timeout.String(),
		"pool_size":    strconv.Itoa(poolSize),

		"conn_max_lifetime": connectionLifetime.String(),
		// Callers retry on their own schedule, and a retry here would repeat frames.
		"max_retries":    "-1",
		"dialer_retries": "1",
		// Nothing here needs RESP3, whose push handling costs a peek at each reply.
		"protocol": "2",
	} {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
}

// noNotifications saves a blocking DNS lookup, and commands that Redis 7.0 refuses.
func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

func openServer(url string, files tlsFiles) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	o.ContextTimeoutEnabled, o.DisableIdentity, o.MaintNotificationsConfig = true, true, noNotifications()
	files.addTo(o.TLSConfig)
	o.Dialer = limitReplies(redis.NewDialer(o))
	return redis.NewClient(o), nil
}

func openSentinel(url string, files tlsFiles) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(url)
	if err != nil {
		return nil, err
	}
	if o.RouteByLatency || o.RouteRandomly || o.ReplicaOnly {
		return nil, errors.New("frames must go through the master: remove the parameters that route to replicas")
	}
	o.ContextTimeoutEnabled, o.DisableIdentity = true, true
	files.addTo(o.TLSConfig)
	o.Dialer = limitReplies(nodeDialer(o.TLSConfig, o.DialTimeout))
	return redis.NewFailoverClient(o), nil
}

func openCluster(url string, files tlsFiles) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(url)
	if err != nil {
		return nil, err
	}
	o.ContextTimeoutEnabled, o.DisableIdentity, o.MaintNotificationsConfig = true, true, noNotifications()
	files.addTo(o.TLSConfig)
	o.Dialer = limitReplies(nodeDialer(o.TLSConfig, o.DialTimeout))
	return redis.NewClusterClient(o), nil
}
