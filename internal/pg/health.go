package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// recheckInterval is how long "not writable" is repeated without asking the server again.
	recheckInterval = 500 * time.Millisecond
	// slowCommit is how long a commit may wait for a standby before that is an outage.
	slowCommit = 3 * time.Second
	// diskFullHold is how long a disk counts as full after a write found it so. Other
	// writes still fit into pages that have room, so their success proves nothing.
	diskFullHold = 10 * time.Second
)

// health is what a pool has learnt about its server.
type health struct {
	mu sync.Mutex
	// suspect means that the server must be checked before the next transaction.
	suspect bool
	// unwritable is why the server could not take writes at the time checked.
	unwritable error
	checked    time.Time
	// diskFull is when a write last failed for lack of space, or zero.
	diskFull time.Time
}

func (h *health) markSuspect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.suspect = true
}

// Observe records whether a statement's error shows a read-only server or a full disk.
func (p *Pool) Observe(err error) {
	switch SQLState(err) {
	case codeReadOnly:
		p.health.markSuspect()
	case codeDiskFull:
		p.health.mu.Lock()
		defer p.health.mu.Unlock()
		p.health.diskFull = time.Now()
	}
}

// checkIfSuspect keeps transactions from piling up on a server that cannot commit
// them. It costs nothing while the server is healthy.
func (p *Pool) checkIfSuspect(ctx context.Context) error {
	p.health.mu.Lock()
	suspect, unwritable, checked := p.health.suspect, p.health.unwritable, p.health.checked
	p.health.mu.Unlock()
	switch {
	case !suspect:
		return nil
	case unwritable != nil && time.Since(checked) < recheckInterval:
		return unreachable(unwritable)
	}
	return p.CheckWritable(ctx)
}

// CheckWritable returns nil if the pool reaches a primary that can commit. It closes
// connections to a server that is read-only, so the pool follows a failover.
func (p *Pool) CheckWritable(ctx context.Context) error {
	unwritable, err := p.askServer(ctx)
	if readOnly(unwritable) || errors.Is(err, driver.ErrBadConn) {
		p.discardIdle(ctx)
		unwritable, err = p.askServer(ctx)
	}
	if err != nil {
		return unreachable(err)
	}
	p.health.mu.Lock()
	defer p.health.mu.Unlock()
	p.health.suspect, p.health.unwritable, p.health.checked = unwritable != nil, unwritable, time.Now()
	if unwritable != nil {
		return unreachable(unwritable)
	}
	return nil
}

func readOnly(err error) bool { return errors.Is(err, ErrStandby) || errors.Is(err, ErrFenced) }

// A role sees the waits of its own sessions with no grant.
var serverStateQuery = fmt.Sprintf(`
	SELECT pg_is_in_recovery(), current_setting('default_transaction_read_only')::boolean,
	       CASE WHEN current_setting('synchronous_standby_names') = '' THEN false ELSE EXISTS (
	           SELECT FROM pg_stat_get_activity(NULL)
	           WHERE wait_event = 'SyncRep' AND query_start < clock_timestamp() - interval '%d milliseconds'
	             AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())) END`,
	(slowCommit - recheckInterval).Milliseconds())

// askServer returns why one connection's server cannot take writes, or nil.
func (p *Pool) askServer(ctx context.Context) (unwritable, err error) {
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var standby, fenced, standbyAway bool
	switch err := conn.QueryRowContext(ctx, serverStateQuery).Scan(&standby, &fenced, &standbyAway); {
	case err != nil:
		return nil, err
	case standby:
		discard(ctx, conn)
		return ErrStandby, nil
	case fenced:
		discard(ctx, conn)
		return ErrFenced, nil
	case standbyAway:
		return ErrStandbyAway, nil
	}
	return nil, nil
}

// CheckDisk returns [ErrDiskFull] from the first write that fails for lack of space
// until there is room again. It does no I/O before such a failure.
func (p *Pool) CheckDisk(ctx context.Context) error {
	p.health.mu.Lock()
	failed := p.health.diskFull
	p.health.mu.Unlock()
	switch {
	case failed.IsZero():
		return nil
	case time.Since(failed) < diskFullHold:
		return ErrDiskFull
	}
	if err := p.ProbeDisk(ctx); err != nil {
		return err
	}
	p.health.mu.Lock()
	defer p.health.mu.Unlock()
	if p.health.diskFull.After(failed) {
		return ErrDiskFull
	}
	p.health.diskFull = time.Time{}
	return nil
}

// The series does not fit into work_mem, so the server writes it to a temporary file
// beside the database's tables. That takes no privilege, and leaves nothing behind.
const diskProbe = `SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = ''; SELECT count(*) FROM generate_series(1, 10000)`

// ProbeDisk returns [ErrDiskFull] if the server cannot write a small file.
func (p *Pool) ProbeDisk(ctx context.Context) error {
	tx, err := p.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return unreachable(err)
	}
	defer tx.Rollback()
	_, err = tx.ExecContext(ctx, diskProbe)
	switch code := SQLState(err); {
	case code == codeDiskFull:
		p.Observe(err)
		return ErrDiskFull
	case code != "":
		return nil // Such as temp_file_limit, which says nothing about the disk.
	}
	return err
}
