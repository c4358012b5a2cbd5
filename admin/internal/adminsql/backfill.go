package adminsql

// ActiveTransactions returns the other transactions on this database that have a snapshot or
// have written, each with words that name it. The maintenance workers have no user.
const ActiveTransactions = `
	SELECT l.virtualxid || ' of process ' || a.pid FROM pg_stat_activity a JOIN pg_locks l ON l.pid = a.pid
	WHERE a.datname = current_database() AND a.pid <> pg_backend_pid() AND a.usesysid IS NOT NULL
	  AND (a.backend_xid IS NOT NULL OR a.backend_xmin IS NOT NULL)
	  AND l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction`

// PreparedTransactions is ActiveTransactions for those that wait for COMMIT PREPARED.
const PreparedTransactions = `
	SELECT transaction::text || ', prepared as ' || quote_literal(gid) FROM pg_prepared_xacts WHERE database = current_database()`

// RetainedEvents returns the ids of the events of the types $1 that were published from $2 on,
// in the order of their publishing. It stops at the history's horizon, because
// before that nothing shows whether a consumer has had an event.
const RetainedEvents = `
	SELECT message_id FROM amends.retained_events
	WHERE type = ANY ($1) AND publish_time >= $2::timestamptz
	  AND publish_time > (SELECT coalesce(history_horizon, '-infinity') FROM amends.identity WHERE single)
	GROUP BY message_id ORDER BY min(publish_time), message_id`

// Backfill writes for consumer $1 those of the events $2 that it has not had, in order, and
// counts them. Each gets a new time, since the consumer may have purged its inbox past the old one.
const Backfill = `
	WITH event AS (
		SELECT DISTINCT ON (message_id) * FROM amends.retained_events WHERE message_id = ANY ($2::uuid[])
		ORDER BY message_id, deadline, not_before),
	written AS (
		INSERT INTO amends.outbox (message_id, consumer, type, payload, size, key, correlation_id, headers, publish_time, due_time, deadline)
		SELECT message_id, $1::text, type, payload, octet_length(payload::text), key, correlation_id, headers, publish_time,
		       greatest(not_before, statement_timestamp()), deadline
		FROM event e
		WHERE (deadline IS NULL OR deadline > statement_timestamp())
		  AND publish_time > (SELECT coalesce(history_horizon, '-infinity') FROM amends.identity WHERE single)
		  AND NOT EXISTS (SELECT FROM amends.outbox WHERE message_id = e.message_id AND consumer = $1)
		  AND NOT EXISTS (SELECT FROM amends.history WHERE message_id = e.message_id AND consumer = $1)
		ORDER BY array_position($2, message_id)
		ON CONFLICT DO NOTHING
		RETURNING message_id),
	routed AS (DELETE FROM amends.unrouted WHERE message_id = ANY (ARRAY(SELECT message_id FROM written)))
	SELECT count(*) FROM written`
