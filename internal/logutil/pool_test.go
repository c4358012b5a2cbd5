package logutil

import (
	"database/sql"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestOnlyAPoolThatKeepsConnectionsIsToldToKeepMore(t *testing.T) {
	for idle, want := range map[int]bool{0: false, 2: true} {
		var log strings.Builder
		pool := Pool{
			Log:     slog.New(slog.NewTextHandler(&log, nil)),
			Stats:   func() sql.DBStats { return sql.DBStats{Idle: idle, MaxIdleClosed: 1_000_000} },
			checked: time.Now().Add(-2 * time.Second),
		}
		pool.Check()
		if warned := strings.Contains(log.String(), "SetMaxIdleConns"); warned != want {
			t.Errorf("with %d idle connections: warned is %t", idle, warned)
		}
	}
}
