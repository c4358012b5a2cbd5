package identitysql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// KindDatabase is the kind of an action on the database's identity.
const KindDatabase = "database"

// An Identity is the row of amends.identity, compared with the database that holds it.
type Identity struct {
	ID uuid.UUID
	// Stored means that the row says which database it belongs to.
	Stored bool
	// Moved means that it names another database: this one was made from a dump.
	Moved bool
	// CopyTime is when a moved database received an announcement from its original, if it has.
	CopyTime time.Time
	// Server tells this database apart from all others, until its server restarts.
	Server string
	// ReadOnly means that the database is a standby, or has been fenced.
	ReadOnly bool
}

// IsCopy reports whether the database is recorded as a copy.
func (i Identity) IsCopy() bool { return i.Moved && !i.CopyTime.IsZero() }

func (i *Identity) fields() []any {
	return []any{&i.ID, &i.Stored, &i.Moved, pg.OrZero(&i.CopyTime), &i.Server, &i.ReadOnly}
}

// Where either system identifier is unknown, the OID decides alone.
const identityQuery = `
	SELECT i.source, i.database_oid IS NOT NULL,
	       (i.database_oid <> d.oid OR i.system_identifier <> amends.system_identifier()) IS TRUE,
	       i.copy_time, d.oid || '@' || extract(epoch FROM pg_postmaster_start_time()),
	       pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean
	FROM amends.identity i, pg_database d WHERE i.single AND d.datname = current_database()`

// ViewIdentity reads the database's identity in one round trip.
func ViewIdentity(ctx context.Context, db *pg.DB) (Identity, error) {
	var i Identity
	if err := db.CheckNotTooNew(ctx); err != nil {
		return i, err
	}
	err := db.SQL.QueryRowContext(ctx, identityQuery).Scan(i.fields()...)
	return i, err
}

// ReadIdentity reads the database's identity.
func ReadIdentity(ctx context.Context, tx *pg.Tx) (Identity, error) {
	return pg.One(ctx, tx, (*Identity).fields, identityQuery)
}

// LockIdentity is [ReadIdentity], and keeps others from changing it until the commit.
func LockIdentity(ctx context.Context, tx *pg.Tx) (Identity, error) {
	return pg.One(ctx, tx, (*Identity).fields, `
		SELECT i.source, i.database_oid IS NOT NULL,
		       (i.database_oid <> d.oid OR i.system_identifier <> amends.system_identifier()) IS TRUE,
		       i.copy_time, d.oid || '@' || extract(epoch FROM pg_postmaster_start_time()),
		       pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean
		FROM amends.identity i, pg_database d WHERE i.single AND d.datname = current_database()
		FOR NO KEY UPDATE OF i`)
}

// AdoptIdentity records that the identity belongs to this database.
func AdoptIdentity(ctx context.Context, tx *pg.Tx) error {
	_, err := tx.Exec(ctx, `
		UPDATE amends.identity
		SET system_identifier = amends.system_identifier(), copy_time = NULL, duplicate_time = NULL, refused_time = NULL,
		    database_oid = (SELECT oid FROM pg_database WHERE datname = current_database())
		WHERE single`)
	return err
}

// SetCopy records that this database is a copy, or removes that record.
func SetCopy(ctx context.Context, tx *pg.Tx, isCopy bool) error {
	_, err := tx.Exec(ctx, `UPDATE amends.identity SET copy_time = CASE WHEN $1 THEN statement_timestamp() END WHERE single`, isCopy)
	return err
}

// NoteDuplicate records that another live server has this identity.
func NoteDuplicate(ctx context.Context, tx *pg.Tx, id uuid.UUID) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `UPDATE amends.identity SET duplicate_time = statement_timestamp() WHERE single AND source = $1`, id)
	return err
}

// inheritedError is the error of the messages that RenewIdentity marks dead.
const inheritedError = "inherited from the database that this one was copied from, which sends it too: " +
	"revoke it, or retry it to have it applied a second time"

// RenewIdentity gives the database a new identity, and returns how many messages
// it marked dead. Consumers deduplicate by source, so a message that the original
// also holds would be applied again if it were sent under the new one.
func RenewIdentity(ctx context.Context, tx *pg.Tx, id uuid.UUID) (dead int, err error) {
	// With these locks, no claim is under way that would send under the old identity.
	consumers, err := outboxsql.Consumers(ctx, tx)
	if err != nil {
		return 0, err
	}
	for _, c := range consumers {
		outboxsql.LockClaims(tx, c.Name)
	}
	// A consumer in this database stays paired with it. format_time keeps an audit
	// from taking the original's messages for lost ones, and repairing them.
	if _, err := tx.Exec(ctx, `
		UPDATE amends.consumers
		SET paired_with = CASE WHEN paired_with = (SELECT source FROM amends.identity WHERE single) THEN $1::uuid END,
		    other_identity = NULL, other_time = NULL, format_time = statement_timestamp()`, id); err != nil {
		return 0, err
	}
	if _, err := tx.Exec(ctx, `UPDATE amends.identity SET source = $1 WHERE single`, id); err != nil {
		return 0, err
	}
	if err := AdoptIdentity(ctx, tx); err != nil {
		return 0, err
	}
	return tx.Exec(ctx, `
		UPDATE amends.outbox
		SET state = 'dead', error = $1, send_time = NULL, parked_behind = NULL, update_time = statement_timestamp()
		WHERE state IN ('pending', 'dead')`, inheritedError)
}

// A RefusedFrame is a frame that named another database as its recipient.
type RefusedFrame struct {
	Consumer          string
	Source, Recipient uuid.UUID
}

// NoteRefused records a refused frame, in place of the previous one.
func NoteRefused(ctx context.Context, tx *pg.Tx, f RefusedFrame) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		UPDATE amends.identity
		SET refused_time = statement_timestamp(), refused_consumer = $1, refused_source = $2, refused_recipient = $3
		WHERE single`, f.Consumer, f.Source, f.Recipient)
	return err
}

// ClearRefused removes the record of a refused frame, if it is of this source and consumer.
func ClearRefused(ctx context.Context, tx *pg.Tx, consumer string, source uuid.UUID) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		UPDATE amends.identity SET refused_time = NULL WHERE single AND refused_consumer = $1 AND refused_source = $2`,
		consumer, source)
	return err
}

// IdentityConflicts is what running processes have recorded of other databases.
// A time is zero where there is no record.
type IdentityConflicts struct {
	DuplicateTime time.Time
	RefusedTime   time.Time
	Refused       RefusedFrame
	Others        []OtherDatabase
}

// An OtherDatabase answered as a consumer that is paired with a different one.
type OtherDatabase struct {
	Consumer string
	Identity uuid.UUID
	Time     time.Time
}

// ReadIdentityConflicts returns the latest conflict of each kind.
func ReadIdentityConflicts(ctx context.Context, tx *pg.Tx) (IdentityConflicts, error) {
	c, err := pg.One(ctx, tx, func(c *IdentityConflicts) []any {
		return []any{pg.OrZero(&c.DuplicateTime), pg.OrZero(&c.RefusedTime), pg.OrZero(&c.Refused.Consumer), &c.Refused.Source, &c.Refused.Recipient}
	}, `SELECT duplicate_time, refused_time, refused_consumer, refused_source, refused_recipient FROM amends.identity WHERE single`)
	if err != nil {
		return c, err
	}
	c.Others, err = pg.Collect(ctx, tx, func(o *OtherDatabase) []any { return []any{&o.Consumer, &o.Identity, &o.Time} },
		`SELECT name, other_identity, other_time FROM amends.consumers WHERE other_time IS NOT NULL ORDER BY name`)
	return c, err
}
