package adminsql

// ReadMessages returns the messages with the ids in $1, and what each waits for. It
// reads both tables in one snapshot, so a message that is being settled appears once.
const ReadMessages = `
	SELECT message_id, consumer, id, type, key, revoked, attempt, failures, error, reason, correlation_id, headers, create_time,
	       state, update_time, due_time, send_time, deadline, NULL AS settle_time, head.behind, CASE
		WHEN state = 'dead' THEN 'operator'
		WHEN state <> 'pending' THEN 'handler'
		WHEN c.paused THEN 'pause'
		WHEN send_time IS NULL AND due_time > statement_timestamp() THEN
			CASE WHEN reason IS NOT NULL THEN 'postponed' WHEN failures > 0 THEN 'backoff' ELSE 'delay' END
		WHEN send_time IS NULL AND (parked_behind IS NOT NULL OR head.behind IS NOT NULL) THEN 'key'
		WHEN send_time <= c.overdue OR send_time IS NOT NULL AND attempt - 1 > failed_attempt THEN 'silence'
		WHEN send_time IS NOT NULL THEN 'reply'
		WHEN (SELECT true FROM amends.outbox
		      WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = o.consumer AND type = o.type
		        AND send_time > (SELECT reply_time FROM amends.flows WHERE consumer = o.consumer AND type = o.type)
		        AND send_time <= c.overdue ORDER BY send_time LIMIT 1) THEN 'silence'
		ELSE 'relay' END AS waiting,
	       attempt > 0 AND parked_behind IS NULL, c.format, consumer_failures, consumer_error,
	       state = 'rejected' AND (SELECT true FROM amends.missing_handlers m
	                               WHERE m.type = coalesce(o.listener, o.type) AND seen_time > statement_timestamp() - interval '20 seconds')
	FROM amends.outbox o
	LEFT JOIN (SELECT name, paused, format, statement_timestamp() - least(resend_after, '5 seconds') AS overdue
	           FROM amends.consumers) c ON c.name = o.consumer
	LEFT JOIN LATERAL (
		SELECT p.message_id AS behind FROM amends.outbox p
		WHERE NOT o.revoked AND o.state = 'pending'
		  AND p.consumer = o.consumer AND p.key = o.key AND p.id < o.id AND p.state IN ('pending', 'dead')
		ORDER BY p.id LIMIT 1) head ON true
	WHERE message_id = ANY ($1)
	UNION ALL
	SELECT message_id, consumer, id, type, key, revoked, attempt, failures, error, reason, correlation_id, headers, create_time,
	       verdict, settle_time, NULL, NULL, NULL, settle_time, NULL, NULL,
	       false, NULL, consumer_failures, consumer_error, false
	FROM amends.history WHERE message_id = ANY ($1)`

// FindRow returns the message id of row $1. It reads both tables whole, because an
// index on the row's id would slow every Send.
const FindRow = `
	SELECT message_id FROM amends.outbox WHERE id = $1
	UNION ALL SELECT message_id FROM amends.history WHERE id = $1 LIMIT 1`

// FindIDsByEnd returns up to two message ids that end with $1. It reads both tables whole.
const FindIDsByEnd = `
	SELECT message_id FROM amends.outbox WHERE right(message_id::text, length($1)) = $1
	UNION SELECT message_id FROM amends.history WHERE right(message_id::text, length($1)) = $1 LIMIT 2`

// ReadContents returns a message's payload and result, each unless it is over $3 bytes.
const ReadContents = `
	SELECT CASE WHEN octet_length(payload::text) <= $3 THEN payload END, CASE WHEN octet_length(result::text) <= $3 THEN result END
	FROM (SELECT payload, result FROM amends.outbox WHERE message_id = $1 AND consumer = $2
	      UNION ALL SELECT payload, result FROM amends.history WHERE message_id = $1 AND consumer = $2) m
	LIMIT 1`

// EchoTexts returns the texts in $1, in order.
const EchoTexts = `SELECT unnest($1::text[])`

// The statements below take a filter as $1 to $4: consumer, type, key and state. An
// empty value matches all. IS TRUE hides a condition from the planner, so that no
// index is chosen for it on stale statistics.
//
// A search also takes LIKE patterns ($5), the message to continue after ($6, $7), a limit ($8)
// and headers ($9). In the history it takes that message's settle time too ($10).
// It first tries the next 5,000 rows of an index. If too few of
// those match, a scan of the table is quicker than the index. The constant first
// term of the scan's order keeps the planner off the index.
const (
	SearchOutbox = `
		SELECT message_id, consumer FROM (
			SELECT * FROM amends.outbox WHERE (message_id, consumer) > ($6::uuid, $7::text)
			ORDER BY message_id, consumer LIMIT 5000) near
		WHERE $1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key)
		  AND ($4 IN ('', state) OR $4 = 'unsettled' AND state IN ('applied', 'rejected'))
		  AND ($5::text[] = '{}' OR amends.search_text(($5::text[])[1], message_id, type, key, correlation_id, error, reason, payload) LIKE ANY ($5))
		  AND ($9 = '' OR headers @> nullif($9, '')::jsonb)
		ORDER BY message_id, consumer LIMIT $8`

	ScanOutbox = `
		SELECT message_id, consumer FROM amends.outbox
		WHERE ((message_id, consumer) > ($6::uuid, $7::text) AND $1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key)
		       AND ($4 IN ('', state) OR $4 = 'unsettled' AND state IN ('applied', 'rejected'))) IS TRUE
		  AND ($5::text[] = '{}' OR amends.search_text(($5::text[])[1], message_id, type, key, correlation_id, error, reason, payload) LIKE ANY ($5))
		  AND ($9 = '' OR headers @> nullif($9, '')::jsonb)
		ORDER BY revoked IS NULL, message_id, consumer LIMIT $8`

	SearchHistory = `
		SELECT message_id, consumer, settle_time FROM (
			SELECT * FROM amends.history
			WHERE settle_time <= $10::timestamptz AND ((settle_time, message_id, consumer) < ($10, $6::uuid, $7::text)) IS TRUE
			ORDER BY settle_time DESC, message_id DESC, consumer DESC LIMIT 5000) near
		WHERE $1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key) AND $4 IN ('', verdict)
		  AND ($5::text[] = '{}' OR amends.search_text(($5::text[])[1], message_id, type, key, correlation_id, error, reason, payload) LIKE ANY ($5))
		  AND ($9 = '' OR headers @> nullif($9, '')::jsonb)
		ORDER BY settle_time DESC, message_id DESC, consumer DESC LIMIT $8`

	ScanHistory = `
		SELECT message_id, consumer, settle_time FROM amends.history
		WHERE ((settle_time, message_id, consumer) < ($10::timestamptz, $6::uuid, $7::text)
		       AND $1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key) AND $4 IN ('', verdict)) IS TRUE
		  AND ($5::text[] = '{}' OR amends.search_text(($5::text[])[1], message_id, type, key, correlation_id, error, reason, payload) LIKE ANY ($5))
		  AND ($9 = '' OR headers @> nullif($9, '')::jsonb)
		ORDER BY revoked IS NULL, settle_time DESC, message_id DESC, consumer DESC LIMIT $8`

	// CountMessages takes headers as $5.
	CountMessages = `
		SELECT count(*) AS messages FROM amends.outbox
		WHERE ($1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key)
		       AND ($4 IN ('', state) OR $4 = 'unsettled' AND state IN ('applied', 'rejected'))) IS TRUE
		  AND ($5 = '' OR headers @> nullif($5, '')::jsonb)`

	// ListTargets returns up to $7 rows for a change, after the message $5, $6. It takes headers as $8.
	ListTargets = `
		SELECT message_id, consumer, id, state, update_time, failures, attempt > 0 AND parked_behind IS NULL, revoked,
		       applied_handler OR type IN (SELECT type FROM amends.applied_handlers), listener IS NOT NULL, error_code,
		       (SELECT format FROM amends.consumers WHERE name = o.consumer)
		FROM amends.outbox o
		WHERE ($1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key)
		       AND ($4 IN ('', state) OR $4 = 'unsettled' AND state IN ('applied', 'rejected'))) IS TRUE
		  AND (message_id, consumer) > ($5, $6) AND ($8 = '' OR headers @> nullif($8, '')::jsonb)
		ORDER BY message_id, consumer LIMIT $7`

	// ReadTargets returns the same columns for the ids $6 of consumer $5. It takes headers as $7.
	ReadTargets = `
		SELECT message_id, consumer, id, state, update_time, failures, attempt > 0 AND parked_behind IS NULL, revoked,
		       applied_handler OR type IN (SELECT type FROM amends.applied_handlers), listener IS NOT NULL, error_code,
		       (SELECT format FROM amends.consumers WHERE name = o.consumer)
		FROM amends.outbox o
		WHERE ($1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key)
		       AND ($4 IN ('', state) OR $4 = 'unsettled' AND state IN ('applied', 'rejected'))) IS TRUE
		  AND consumer = $5 AND message_id = ANY ($6) AND ($7 = '' OR headers @> nullif($7, '')::jsonb)`

	// LockTargets is ReadTargets with a lock. It skips the rows that another transaction has locked.
	LockTargets = `
		SELECT message_id, consumer, id, state, update_time, failures, attempt > 0 AND parked_behind IS NULL, revoked,
		       applied_handler OR type IN (SELECT type FROM amends.applied_handlers), listener IS NOT NULL, error_code,
		       (SELECT format FROM amends.consumers WHERE name = o.consumer)
		FROM amends.outbox o
		WHERE ($1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key)
		       AND ($4 IN ('', state) OR $4 = 'unsettled' AND state IN ('applied', 'rejected'))) IS TRUE
		  AND consumer = $5 AND message_id = ANY ($6) AND ($7 = '' OR headers @> nullif($7, '')::jsonb)
		FOR UPDATE SKIP LOCKED`
)

// RetryUndecided makes locked messages that have no verdict due now.
const RetryUndecided = `
	UPDATE amends.outbox
	SET state = 'pending', send_time = NULL, parked_behind = NULL, failures = 0, failed_attempt = attempt,
	    due_time = statement_timestamp(), update_time = statement_timestamp()
	WHERE consumer = $1 AND message_id = ANY ($2) AND state NOT IN ('applied', 'rejected')`

// RetryHandlers makes the handlers of locked verdicts due now.
const RetryHandlers = `
	UPDATE amends.outbox SET failures = 0, due_time = statement_timestamp(), update_time = statement_timestamp()
	WHERE consumer = $1 AND message_id = ANY ($2) AND NOT (state NOT IN ('applied', 'rejected'))`

// CountTraffic counts messages by the periods in which they were written and settled.
// $1 has the periods' starts, and $2 the first of them. Periods are numbered from 1,
// and 0 is all the time before them, or not settled.
const CountTraffic = `
	SELECT width_bucket(create_time, $1::timestamptz[]) AS written, 0 AS settled, '' AS verdict, count(*)
	FROM amends.outbox GROUP BY 1
	UNION ALL
	SELECT width_bucket(create_time, $1), width_bucket(settle_time, $1), verdict, count(*)
	FROM amends.history WHERE settle_time >= $2 GROUP BY 1, 2, 3`
