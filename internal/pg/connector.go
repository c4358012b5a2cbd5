package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
)

// marker is a startup parameter that PostgreSQL keeps for the session. A pooler
// shares sessions between clients, so it can only refuse it or drop it.
const marker = "amends.direct"

// A connector makes connections, and turns off prepared statements if it finds a pooler.
type connector struct {
	plain, marked *pq.Connector
	// alwaysPrepare means that statements are prepared without checking for a pooler.
	alwaysPrepare bool
	pooled        atomic.Bool
	// lockTimeout ends a wait for a lock before the dialer gives the connection up.
	// The server would not notice that, and would keep the abandoned session.
	lockTimeout time.Duration
	health      health
	// reopen opens another pool like this one, with the given I/O timeout.
	reopen func(time.Duration) (*sql.DB, error)
}

// ownDriver is the Driver of a pool that [Open] returned.
type ownDriver struct {
	driver.Driver
	connector *connector
}

func newConnector(cfg pq.Config, d dialer) (*connector, error) {
	plain, err := pq.NewConnectorConfig(cfg)
	if err != nil {
		return nil, err
	}
	runtime := map[string]string{marker: "on"}
	maps.Copy(runtime, cfg.Runtime)
	cfg.Runtime = runtime
	marked, err := pq.NewConnectorConfig(cfg)
	if err != nil {
		return nil, err
	}
	plain.Dialer(d)
	marked.Dialer(d)
	return &connector{plain: plain, marked: marked, lockTimeout: d.timeout * 4 / 5}, nil
}

func (c *connector) Driver() driver.Driver { return ownDriver{c.plain.Driver(), c} }

// direct reports whether connections are known to keep their session's settings.
func (c *connector) direct() bool { return !c.alwaysPrepare && !c.pooled.Load() }

// limitLockWaits returns a statement that sets lock_timeout, unless the user has.
func (c *connector) limitLockWaits(local bool) string {
	return fmt.Sprintf(`SELECT set_config('lock_timeout', '%d', %t) WHERE current_setting('lock_timeout') = '0'`,
		c.lockTimeout.Milliseconds(), local)
}

// Connect tests every connection until it has met a pooler, since one can be
// put behind the same address while the program runs.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &ownConn{session: s}, nil
}

func (c *connector) connect(ctx context.Context) (session, error) {
	if c.alwaysPrepare {
		return connect(ctx, c.plain)
	}
	if !c.pooled.Load() {
		s, err := c.connectDirectly(ctx)
		if !errors.Is(err, errPooled) {
			return s, err
		}
		c.pooled.Store(true)
	}
	s, err := connect(ctx, c.plain)
	if err != nil {
		return nil, err
	}
	return unprepared{s}, nil
}

// temporaryRefusal matches PgBouncer's connection errors that end by themselves. It gives them
// the same code as a wrong password, so only the text tells them apart.
var temporaryRefusal = regexp.MustCompile(`^(no more connections allowed|server login has been failing|client_login_timeout)`)

var errPooled = errors.New("a pooler is in between")

func (c *connector) connectDirectly(ctx context.Context) (session, error) {
	s, err := connect(ctx, c.marked)
	if pq.As(err, pqerror.ProtocolViolation, pqerror.FeatureNotSupported) != nil {
		return nil, errPooled
	}
	if err != nil {
		return nil, err
	}
	if err = checkMarker(ctx, s); err == nil {
		err = c.configure(ctx, s)
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// configure keeps the server from working on for a client that has given up.
func (c *connector) configure(ctx context.Context, s session) error {
	if _, err := s.ExecContext(ctx, c.limitLockWaits(false), nil); err != nil {
		return err
	}
	_, err := s.ExecContext(ctx, `SET client_connection_check_interval = '1s'`, nil)
	if pq.As(err, pqerror.InvalidParameterValue) != nil {
		return nil // The server's operating system cannot check.
	}
	return err
}

func checkMarker(ctx context.Context, s session) error {
	result, err := s.ExecContext(ctx, `SELECT WHERE current_setting('`+marker+`', true) = 'on'`, nil)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n == 1 {
		return err
	}
	return errPooled
}

// connect lets the dialer see which dials belong to one connection.
func connect(ctx context.Context, c *pq.Connector) (session, error) {
	conn, err := c.Connect(context.WithValue(ctx, attemptKey{}, new(attempt)))
	if refusal := pq.As(err, pqerror.ProtocolViolation); refusal != nil && temporaryRefusal.MatchString(refusal.Message) {
		return nil, fmt.Errorf("%w: the pooler says: %s", ErrUnreachable, refusal.Message)
	}
	if err != nil {
		return nil, err
	}
	s, ok := conn.(session)
	if !ok {
		return nil, errors.Join(fmt.Errorf("lib/pq's %T lacks a method that database/sql needs", conn), conn.Close())
	}
	return s, nil
}
