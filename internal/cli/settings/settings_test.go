package settings

import (
	"errors"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

// load runs Load with a database URL and the given NAME=value settings.
func load(t *testing.T, given ...string) (Settings, error) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) {
			t.Setenv(name, "")
		}
	}
	for _, entry := range append([]string{"AMENDS_DATABASE_URL=postgres:///db"}, given...) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	return Load()
}

func TestEmptyAndUnprefixedVariablesLeaveTheDefaults(t *testing.T) {
	got, err := load(t, "AMENDS_MIGRATE=", "AMENDS_RESEND_SCHEDULE= ", "AMENDS_MAX_FAILURES=", "REDIS_URL=redis://other", "FORMAT=bare")
	want := Settings{
		DatabaseURL: "postgres:///db", Migrate: true, ResendSchedule: "1s", PurgeSchedule: "10m", ShutdownTimeout: Duration(5 * time.Second),
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestEverySettingIsReadAsPeopleTypeIt(t *testing.T) {
	got, err := load(t,
		"AMENDS_DATABASE_URL=postgresql://me%40corp:p,@s,s@db/shop?application_name=a@b\r", "AMENDS_REDIS_URL= rediss://:p%2F@cache:6380/2",
		"AMENDS_MIGRATE=FALSE", "AMENDS_LISTEN=[::1]:80", "AMENDS_LOG_LEVEL=Warn", "AMENDS_RESEND_SCHEDULE=*/5 * * * *",
		"AMENDS_HISTORY_RETENTION=1h30m", "AMENDS_RESEND_AFTER=1.5s", "AMENDS_RETRY_AFTER=20ms", "AMENDS_MAX_FAILURES=010",
		"AMENDS_FORMAT=Bare", "AMENDS_TRANSPORT=PubSub")
	want := Settings{
		DatabaseURL: "postgresql://me%40corp:p,@s,s@db/shop?application_name=a@b", RedisURL: "rediss://:p%2F@cache:6380/2",
		Listen: "[::1]:80", LogLevel: Level(slog.LevelWarn), ResendSchedule: "*/5 * * * *",
		PurgeSchedule: "10m", ShutdownTimeout: Duration(5 * time.Second),
		HistoryRetention: Duration(90 * time.Minute), ResendAfter: Duration(1500 * time.Millisecond),
		RetryAfter: Duration(20 * time.Millisecond), MaxFailures: 10, Format: "bare", Transport: "pubsub",
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestABadSettingIsNamedInOneLineWithoutItsPassword(t *testing.T) {
	for _, setting := range []string{
		"AMENDS_DATABASE_URL=",
		"AMENDS_DATABASE_URL=host=db password=hunter2",
		"AMENDS_DATABASE_URL=redis://:hunter2@db",
		"AMENDS_DATABASE_URL=postgres://u:hunter2@db:port/shop",
		"AMENDS_DATABASE_URL=postgres://u:hunter2%@db/shop",
		"AMENDS_DATABASE_URL=postgres://u:12/hunter2@db/shop",
		"AMENDS_DATABASE_URL=postgres://u:12?hunter2@db/shop",
		"AMENDS_DATABASE_URL=postgres://u:12?hunter2=x@db/shop",
		"AMENDS_DATABASE_URL=postgres://u:#hunter2@db/shop",
		"AMENDS_DATABASE_URL=postgres://u:hunter2@a:5432,b:5433/shop",
		"AMENDS_DATABASE_URL=postgres://u:hunter2@db/shop?sslmode=verify-full;connect_timeout=3",
		"AMENDS_REDIS_URL=hunter2@cache:6379",
		"AMENDS_REDIS_URL=redis://:/hunter2@cache",
		"AMENDS_MIGRATE=perhaps",
		"AMENDS_LISTEN=8080",
		"AMENDS_LISTEN=:65536",
		"AMENDS_LISTEN=redis://:hunter2@cache",
		"AMENDS_LOG_LEVEL=loud",
		"AMENDS_CONSOLE_TOKEN=hunter2-hunter2-\nhunter2",
		"AMENDS_CONSOLE_READ_TOKEN=hunter2",
		"AMENDS_RESEND_SCHEDULE=TZ=UTC",
		"AMENDS_RESEND_SCHEDULE=0s",
		"AMENDS_RESEND_SCHEDULE=redis://:hunter2@cache",
		"AMENDS_HISTORY_RETENTION=-1h",
		"AMENDS_RESEND_AFTER=5",
		"AMENDS_RETRY_AFTER=1\n2",
		"AMENDS_MAX_FAILURES=0",
		"AMENDS_MAX_FAILURES=2147483648",
		"AMENDS_FORMAT=xml",
		"AMENDS_TRANSPORT=redis://:hunter2@cache",
	} {
		name, _, _ := strings.Cut(setting, "=")
		_, err := load(t, setting)
		if bad, ok := errors.AsType[*Error](err); !ok || bad.Name != name {
			t.Errorf("%q: got %v, want an error about %s", setting, err, name)
		} else if strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: the error is %q", setting, err)
		}
	}
}

func TestEachMisspeltSettingIsPointedOut(t *testing.T) {
	if _, err := load(t, "AMENDS_SERVICE_HOST=10.0.0.1", "AMENDS_RESEND_AFTR=1s", "AMENDS_RETRY_AFTER=1s"); err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	WarnUnknown(slog.New(slog.NewTextHandler(&log, nil)))
	if !strings.Contains(log.String(), `names="AMENDS_RESEND_AFTR AMENDS_SERVICE_HOST"`) {
		t.Errorf("logged %q", log.String())
	}
}

func TestTheReadOnlyTokenCannotBeTheOtherOne(t *testing.T) {
	_, err := load(t, "AMENDS_CONSOLE_TOKEN=hunter2-hunter2-", "AMENDS_CONSOLE_READ_TOKEN=hunter2-hunter2-\r")
	if bad, ok := errors.AsType[*Error](err); !ok || bad.Name != "AMENDS_CONSOLE_READ_TOKEN" || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
