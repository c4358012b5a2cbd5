package settings

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

const (
	databaseExample = "postgres://user@host:5432/database"
	redisExample    = "redis://host:6379"
)

// A DatabaseURL names a PostgreSQL database. It may hold a password.
type DatabaseURL string

// Decode implements envconfig.Decoder.
func (u *DatabaseURL) Decode(text string) error {
	*u = DatabaseURL(text)
	// lib/pq would take libpq's a:1,b:2 for one host's name.
	if parsed, err := url.Parse(text); err == nil && !passwordEndsHost(parsed) && strings.Contains(parsed.Host, ",") {
		return errors.New("write several hosts as postgres://user@/database?host=a,b&port=5432,5433")
	}
	return checkURL(text, databaseExample, "postgres", "postgresql")
}

// A RedisURL names a Redis server. It may hold a password.
type RedisURL string

// Decode implements envconfig.Decoder.
func (u *RedisURL) Decode(text string) error {
	*u = RedisURL(text)
	return checkURL(text, redisExample, "redis", "rediss", "unix")
}

// checkURL accepts only URLs whose password the drivers will recognise
// as one, and so keep out of their errors.
func checkURL(text, example string, schemes ...string) error {
	if scheme, _, ok := strings.Cut(text, "://"); !ok || !slices.Contains(schemes, scheme) {
		return errors.New("want a URL such as " + example)
	}
	u, err := url.Parse(text)
	if err != nil || passwordEndsHost(u) {
		return errors.New("not a valid URL; check the port, and percent-encode any of / ? # @ % in the user or password")
	}
	// The drivers silently drop such a parameter, though it may be sslmode.
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return errors.New("a parameter is malformed; separate them with &, and percent-encode any ; or % in a value")
	}
	return nil
}

// passwordEndsHost reports whether a password's unescaped / ? or # ended the host
// early. Such a URL can parse, with the password as its port or database.
func passwordEndsHost(u *url.URL) bool {
	for field := range strings.SplitSeq(u.RawQuery, "&") {
		if name, _, _ := strings.Cut(field, "="); strings.Contains(name, "@") {
			return true
		}
	}
	return strings.Contains(u.EscapedPath()+u.Fragment, "@") ||
		u.Path == "" && u.Host != "" && strings.Contains(u.RawQuery, "@")
}
