// Package settings reads the AMENDS_ environment variables that the commands
// share. A bad setting is reported in one line that names it, and no error
// repeats a URL, which may hold a password.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/kelseyhightower/envconfig"
)

const prefix = "AMENDS"

// Settings holds every setting. A zero value means that it was not given.
//
// The names come from split_words, as an envconfig tag would also read the
// variable without its prefix.
type Settings struct {
	DatabaseURL        DatabaseURL `split_words:"true"`
	RedisURL           RedisURL    `split_words:"true"`
	Peers              Peers
	Namespace          Namespace
	PreparedStatements Choice `split_words:"true"`
	Migrate            Switch `default:"true"`
	Listen             Address
	LogLevel           Level     `split_words:"true"`
	LogFormat          LogFormat `split_words:"true"`
	ShutdownTimeout    Duration  `split_words:"true" default:"5s"`

	APIToken         Token `split_words:"true"`
	ConsoleToken     Token `split_words:"true"`
	ConsoleReadToken Token `split_words:"true"`

	ResendSchedule Schedule `split_words:"true" default:"1s"`
	PurgeSchedule  Schedule `split_words:"true" default:"10m"`

	// The retentions are stored in the database, and a default must never replace
	// a stored value.
	InboxRetention   Duration `split_words:"true"`
	HistoryRetention Duration `split_words:"true"`

	// These are stored with the consumer, so they have no defaults here: what
	// is not given stays as it was.
	ResendAfter Duration `split_words:"true"`
	RetryAfter  Duration `split_words:"true"`
	MaxFailures Count    `split_words:"true"`
	Format      Format
	Transport   Mode

	// PayoutsDir is where payouts puts finished bank files.
	PayoutsDir string `split_words:"true"`
}

// An Error is a setting that is missing or malformed.
type Error struct {
	Name string
	Err  error
}

func (e *Error) Error() string { return e.Name + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Load reads the settings from the environment. Its error is an [*Error].
func Load() (Settings, error) {
	if err := tidyEnvironment(); err != nil {
		return Settings{}, err
	}
	var s Settings
	err := envconfig.Process(prefix, &s)
	if bad, ok := errors.AsType[*envconfig.ParseError](err); ok {
		// A ParseError's own text repeats the value.
		return s, &Error{bad.KeyName, bad.Err}
	}
	if err == nil && s.DatabaseURL == "" {
		err = &Error{"AMENDS_DATABASE_URL", errors.New("not set; want a URL such as " + databaseExample)}
	}
	if err == nil && s.ConsoleReadToken != "" && s.ConsoleReadToken == s.ConsoleToken {
		err = &Error{"AMENDS_CONSOLE_READ_TOKEN", errors.New("it is the same as AMENDS_CONSOLE_TOKEN, so it would allow changes")}
	}
	return s, err
}

// RequireRedis reports a missing AMENDS_REDIS_URL, for commands that need it.
func (s Settings) RequireRedis() error {
	if s.RedisURL == "" {
		return &Error{"AMENDS_REDIS_URL", errors.New("not set; want a URL such as " + redisExample)}
	}
	return nil
}

// WarnUnknown logs every AMENDS_ variable that is not a setting, as it may be a
// typo. It is not an error, because Kubernetes sets such variables for a service
// called amends.
func WarnUnknown(log *slog.Logger) {
	var keys strings.Builder
	_ = envconfig.Usagef(prefix, &Settings{}, &keys, `{{range .}}{{.Key}} {{end}}`) // Its arguments are constant.
	known := strings.Fields(keys.String())
	var unknown []string
	for name := range environment() {
		if !slices.Contains(known, name) {
			unknown = append(unknown, name)
		}
	}
	slices.Sort(unknown)
	if len(unknown) > 0 {
		log.Warn("ignoring variables that are not settings", "names", strings.Join(unknown, " "))
	}
}

// environment returns the variables that have the prefix.
func environment() map[string]string {
	values := map[string]string{}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix+"_") {
			values[name] = value
		}
	}
	return values
}

// tidyEnvironment trims the settings and unsets the empty ones, as left by
// env files with Windows line ends and by templates such as ${VALUE:-}.
func tidyEnvironment() error {
	for name, value := range environment() {
		var err error
		value = strings.TrimSpace(value)
		if value == "" {
			err = os.Unsetenv(name)
		} else {
			err = os.Setenv(name, value)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
	}
	return nil
}
