package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/lib/pq"
)

// PostgresOptions configures [StartPostgres].
type PostgresOptions struct {
	// Fsync makes commits wait for the disk, as a benchmark needs. Without it
	// they still survive [Postgres.Crash], since the kernel has them.
	Fsync bool
	// Settings are server settings, each written as name=value.
	Settings []string
}

// Postgres is a private PostgreSQL server that trusts the user postgres.
type Postgres struct {
	process Process
	port    int
	dir     *Dir
	options PostgresOptions
}

// StartPostgres creates a server and returns once it accepts connections.
func StartPostgres(opts PostgresOptions) (*Postgres, error) {
	return startPostgres(opts, (*Postgres).initdb)
}

// startPostgres starts a new server, once createData has filled its directory.
func startPostgres(opts PostgresOptions, createData func(*Postgres) error) (*Postgres, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := TempDir("postgres")
	if err != nil {
		return nil, err
	}
	pg := &Postgres{port: port, dir: dir, options: opts, process: Process{
		Path:         filepath.Join(bin, "postgres"),
		Args:         postgresArgs(dir.Path, port, opts),
		Env:          []string{"LC_ALL=C"},
		dir:          dir.Path,
		user:         postgresUser(),
		orphanSignal: "QUIT", // Unlike KILL, it ends the backends and frees the shared memory.
	}}
	if err = createData(pg); err == nil {
		err = pg.Start()
	}
	if err != nil {
		return nil, errors.Join(err, pg.Close())
	}
	return pg, nil
}

func postgresArgs(dir string, port int, opts PostgresOptions) []string {
	settings := []string{
		"listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC",
		"restart_after_crash=off", // Or it could begin to recover in the middle of Crash.
		"wal_retrieve_retry_interval=100ms",
	}
	if !opts.Fsync {
		settings = append(settings, "fsync=off", "full_page_writes=off")
	}
	args := []string{"-D", dir, "-p", strconv.Itoa(port)}
	for _, setting := range append(settings, opts.Settings...) {
		args = append(args, "-c", setting)
	}
	return args
}

// postgresUser says whom to run the server as, since it refuses to be root.
func postgresUser() *syscall.Credential {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.Credential{Uid: nobody, Gid: nobody}
}

func (pg *Postgres) initdb() error {
	return pg.runTool("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C")
}

// runTool runs one of PostgreSQL's programs that fill a data directory.
func (pg *Postgres) runTool(name string, args ...string) error {
	bin := filepath.Dir(pg.process.Path)
	user := pg.process.user
	if user != nil {
		if err := os.Chown(pg.dir.Path, int(user.Uid), int(user.Gid)); err != nil {
			return err
		}
	}
	tool := Process{
		Path: filepath.Join(bin, name),
		Args: append([]string{"-D", pg.dir.Path, "--no-sync"}, args...),
		Env:  pg.process.Env,
		dir:  pg.dir.Path,
		user: user,
	}
	err := tool.Start()
	if user != nil && errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: PostgreSQL cannot run as root, so other users must be able to reach %s and %s", err, bin, os.TempDir())
	}
	if err != nil {
		return err
	}
	return tool.Wait(context.Background())
}

// Addr returns the server's host:port.
func (pg *Postgres) Addr() string { return Addr(pg.port) }

// URL returns the URL of one of the server's databases.
func (pg *Postgres) URL(database string) string {
	u := url.URL{Scheme: "postgres", User: url.User("postgres"), Host: pg.Addr(), Path: database, RawQuery: "sslmode=disable"}
	return u.String()
}

// Program returns the path of one of PostgreSQL's programs, such as psql.
func (pg *Postgres) Program(name string) (string, error) {
	return exec.LookPath(filepath.Join(filepath.Dir(pg.process.Path), name))
}

// Log returns what the server has logged.
func (pg *Postgres) Log() string { return pg.process.Log() }

// CreateDatabase creates an empty database and returns its URL.
func (pg *Postgres) CreateDatabase(ctx context.Context, name string) (string, error) {
	if err := pg.exec(ctx, "CREATE DATABASE "+pq.QuoteIdentifier(name)); err != nil {
		return "", fmt.Errorf("create database %s: %w", name, err)
	}
	return pg.URL(name), nil
}

// DropDatabase drops a database, cutting off whoever still uses it.
func (pg *Postgres) DropDatabase(ctx context.Context, name string) error {
	if err := pg.exec(ctx, "DROP DATABASE "+pq.QuoteIdentifier(name)+" WITH (FORCE)"); err != nil {
		return fmt.Errorf("drop database %s: %w", name, err)
	}
	return nil
}

func (pg *Postgres) exec(ctx context.Context, statement string) error {
	db, err := sql.Open("postgres", pg.URL("postgres"))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// Start brings a stopped or crashed server back, with its port and its data,
// and returns once it accepts connections.
func (pg *Postgres) Start() error {
	return pg.process.startUntil("is ready to accept") // A standby adds "read-only".
}

// Stop shuts the server down cleanly, ending its sessions.
func (pg *Postgres) Stop() error {
	if err := pg.Thaw(); err != nil {
		return err
	}
	return pg.process.stopWith(syscall.SIGINT)
}

// Crash kills every backend without warning and leaves the data in need of
// recovery.
func (pg *Postgres) Crash() error {
	if err := pg.signalChildren(syscall.SIGKILL); err != nil {
		return err
	}
	// The postmaster must reap the killed backends and free the shared memory, or
	// the next one could find it in use. It writes no checkpoint.
	err := pg.process.stopWith(syscall.SIGQUIT)
	if _, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil // It noticed the killed backends before the signal.
	}
	return err
}

// Freeze suspends all of the server's processes. Connections stay open and go
// silent.
func (pg *Postgres) Freeze() error { return pg.signalChildren(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (pg *Postgres) Thaw() error {
	return errors.Join(pg.signalChildren(syscall.SIGCONT), pg.process.Thaw())
}

// signalChildren signals the postmaster's children one by one, as each leads a
// process group of its own. It leaves the postmaster frozen, which keeps it
// from starting a child that the list would miss.
func (pg *Postgres) signalChildren(sig syscall.Signal) error {
	if err := pg.process.Freeze(); err != nil {
		return err
	}
	pids, err := children(pg.process.PID())
	if err != nil {
		return fmt.Errorf("list the processes of PostgreSQL: %w", err)
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // Fails only if it has just exited.
	}
	return nil
}

// Close ends the server, whatever state it is in, and deletes its data.
func (pg *Postgres) Close() error {
	var err error
	if pg.process.Running() {
		err = pg.Crash()
	}
	return errors.Join(err, pg.dir.Remove())
}
