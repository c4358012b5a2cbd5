package adminsql

// InsertActions stores an action once for each subject in $7.
const InsertActions = `
	INSERT INTO amends.actions (operator, verb, kind, consumer, detail, reason, subject)
	SELECT $1, $2, $3, nullif($4, ''), nullif($5, ''), nullif($6, ''), unnest($7::text[])`

// ListActions returns the latest $1 actions.
const ListActions = `
	SELECT create_time, operator, role, verb, kind, subject, consumer, detail, reason
	FROM amends.actions ORDER BY id DESC LIMIT $1`

// ListActionsOn returns the latest $3 actions on one subject. BETWEEN keeps the
// planner from walking the primary key instead of the subject's index.
const ListActionsOn = `
	SELECT create_time, operator, role, verb, kind, subject, consumer, detail, reason
	FROM amends.actions WHERE kind = $1 AND subject BETWEEN $2 AND $2
	ORDER BY subject DESC, id DESC LIMIT $3`
