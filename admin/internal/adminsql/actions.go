package adminsql

// InsertActions stores an action once for each subject in $7, in the batch $8 if that is not NULL.
const InsertActions = `
	INSERT INTO amends.actions (operator, verb, kind, consumer, detail, reason, subject, batch, follows)
	SELECT $1, $2, $3, nullif($4, ''), nullif($5, ''), nullif($6, ''), subject, $8::uuid,
	       $8 IS NOT NULL AND (n > 1 OR (SELECT true FROM amends.actions WHERE batch = $8 ORDER BY batch, id LIMIT 1) IS NOT NULL)
	FROM unnest($7::text[]) WITH ORDINALITY AS s (subject, n)`

// ListActions returns up to $5 entries before the id $4. It takes a verb ($1), a kind ($2) and
// the forms of a text ($3), each of which matches all if empty. A batch is one entry, shown
// with its kind in the plural. Only a text that is in the subject of a later row of a batch
// lists that row by itself.
const ListActions = `
	SELECT id, create_time, operator, role, verb, kind, subject, consumer, detail, reason, batch,
	       CASE WHEN follows OR batch IS NULL THEN 1 ELSE (SELECT count(*) FROM amends.actions WHERE batch = a.batch) END
	FROM amends.actions a
	WHERE id < $4 AND $1 IN ('', verb) AND $2 IN ('', kind)
	  AND (NOT follows AND EXISTS (
	           SELECT FROM unnest($3::text[]) form
	           WHERE strpos(lower(concat_ws(chr(1), operator, verb || ' ' || kind || ' ' || subject, consumer, detail, reason,
	                                        CASE WHEN batch IS NOT NULL THEN kind || 's' END) COLLATE "C"), lower(form COLLATE "C")) > 0) IS TRUE
	       OR length(($3::text[])[1]) >= 8 AND strpos(subject, lower(($3::text[])[1] COLLATE "C")) > 0)
	ORDER BY id DESC LIMIT $5`

// ListBatch takes the same arguments, and returns the rows of the batch $6.
const ListBatch = `
	SELECT id, create_time, operator, role, verb, kind, subject, consumer, detail, reason, batch, 1
	FROM amends.actions
	WHERE batch = $6 AND id < $4 AND $1 IN ('', verb) AND $2 IN ('', kind)
	  AND EXISTS (
	      SELECT FROM unnest($3::text[]) form
	      WHERE strpos(lower(concat_ws(chr(1), operator, verb || ' ' || kind || ' ' || subject, consumer, detail, reason) COLLATE "C"),
	                   lower(form COLLATE "C")) > 0) IS TRUE
	ORDER BY id DESC LIMIT $5`

// ListActionsOn returns all the actions of the kind $1 on the subjects in $2.
const ListActionsOn = `
	SELECT id, create_time, operator, role, verb, kind, subject, consumer, detail, reason, batch, 1
	FROM amends.actions WHERE kind = $1 AND subject = ANY ($2)
	ORDER BY subject, id`
