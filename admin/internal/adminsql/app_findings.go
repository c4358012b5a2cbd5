package adminsql

import (
	"context"
	"fmt"

	"github.com/amends/amends/internal/pg"
)

// An AppFinding is something that an application needs a person for. It is a row
// of the view amends.APP_findings, with the text columns kind, text and command.
type AppFinding struct {
	App, Kind, Text, Command string
	// Total is how many findings of this kind the application has.
	Total int
}

// UnreadableFindings is the Kind of the one finding that stands for a view which
// the session may not read, or which lacks a column.
const UnreadableFindings = "unreadable"

// AppFindings returns up to perKind findings of each kind, from every application.
func AppFindings(ctx context.Context, tx *pg.Tx, perKind int) ([]AppFinding, error) {
	views, err := pg.SelectAll[struct {
		App, Name string
		Readable  bool
	}](ctx, tx, `
		SELECT left(relname, -length('_findings')) AS app, format('amends.%I', relname) AS name,
		       has_table_privilege(c.oid, 'SELECT') AND 3 = (
		           SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attname IN ('kind', 'text', 'command')) AS readable
		FROM pg_class c
		WHERE relnamespace = 'amends'::regnamespace AND relkind = 'v' AND relname ~ '^\w+_findings$'
		ORDER BY relname`)
	if err != nil {
		return nil, err
	}
	var all []AppFinding
	for _, view := range views {
		if !view.Readable {
			all = append(all, AppFinding{
				App: view.App, Kind: UnreadableFindings, Total: 1,
				Text:    "The findings in " + view.Name + " cannot be read. Grant SELECT on it to this role, and check that it has the columns kind, text and command.",
				Command: `psql "$AMENDS_DATABASE_URL" -c '\d ` + view.Name + `' -c '\dp ` + view.Name + `'`,
			})
			continue
		}
		found, err := pg.SelectAll[AppFinding](ctx, tx, `
			SELECT $1::text AS app, coalesce(kind::text, '') AS kind, coalesce(text::text, '') AS text, coalesce(command::text, '') AS command, total
			FROM (SELECT kind, text, command, count(*) OVER (PARTITION BY kind) AS total,
			             row_number() OVER (PARTITION BY kind ORDER BY text) AS position
			      FROM `+view.Name+`) f
			WHERE position <= $2 ORDER BY f.kind, position`, view.App, perKind)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", view.Name, err)
		}
		all = append(all, found...)
	}
	return all, nil
}
