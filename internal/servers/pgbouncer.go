package servers

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// PgBouncer is a private pooler in transaction mode.
type PgBouncer struct {
	process Process
	url     string
	dir     *Dir
}

const pgBouncerConfig = `[databases]
* = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
%s
`

// StartPgBouncer puts a pooler in front of a private server's database, and
// returns once it accepts connections. Settings are lines of its configuration.
func StartPgBouncer(databaseURL string, settings ...string) (*PgBouncer, error) {
	path, err := find("pgbouncer", "AMENDS_PGBOUNCER_BIN", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(databaseURL)
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := TempDir("pgbouncer")
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir.Path, "pgbouncer.ini")
	config := fmt.Sprintf(pgBouncerConfig, u.Hostname(), u.Port(), port, strings.Join(settings, "\n"))
	u.Host = Addr(port)
	// Like PostgreSQL, it refuses to be root.
	b := &PgBouncer{url: u.String(), dir: dir, process: Process{Path: path, Args: []string{file}, dir: dir.Path, user: postgresUser()}}
	if err = errors.Join(os.Chmod(dir.Path, 0o755), os.WriteFile(file, []byte(config), 0o644)); err == nil {
		err = b.process.startUntil("process up")
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// URL returns the database's URL through the pooler.
func (b *PgBouncer) URL() string { return b.url }

// Close ends the pooler and deletes its directory.
func (b *PgBouncer) Close() error {
	b.process.Kill()
	return b.dir.Remove()
}
