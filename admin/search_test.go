package admin

import (
	"database/sql"
	"testing"

	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestATextIsFoundAsItIsShown(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	client := New(db, Config{})
	add := func(text string) string {
		harness.Exec(t, db, `INSERT INTO amends.actions (operator, verb, kind, subject, reason) VALUES ('ops', 'pause', 'consumer', 'shop', $1)`, text)
		return harness.Value[string](t, db, `
			INSERT INTO amends.outbox (consumer, type, payload, state, attempt, failures, error)
			VALUES ('shop', 'Sale', '1', 'dead', 1, 1, $1) RETURNING message_id`, text)
	}
	add("another error")
	for _, text := range []string{
		"bell \a rang", "name \u202egpj.exe", "\x1b[31mred\x7f\u0085", "two\n\tlines", `literal \a and \u202e`,
		"C:\\app\\new is \u202e\tmissing", "all \a\b\f\v\x01\x02\u200f of them", `no character \x00 \xff \ud800`,
	} {
		id := add(text)
		for _, shown := range []string{text, escape.Line(text), escape.Page(text)} {
			messages, err := client.Messages(t.Context(), MessageQuery{Text: shown})
			if err != nil || len(messages.Items) != 1 || messages.Items[0].Error != text {
				t.Errorf("messages with %q: got %v, %v", shown, messages.Items, err)
			}
			actions, err := client.Actions(t.Context(), ActionQuery{Text: shown})
			if err != nil || len(actions.Items) != 1 || actions.Items[0].Reason != text {
				t.Errorf("actions with %q: got %v, %v", shown, actions.Items, err)
			}
			trace, err := client.Trace(t.Context(), TraceQuery{ID: id, Text: shown})
			if err != nil || len(trace.Events) != 1 {
				t.Errorf("trace lines with %q: got %v, %v", shown, trace.Events, err)
			}
		}
	}
	if messages, err := client.Messages(t.Context(), MessageQuery{Text: `\r`}); err != nil || len(messages.Items) > 0 {
		t.Errorf("an escape of white space alone: got %v, %v", messages.Items, err)
	}
}

func TestASearchMayHaveACharacterThatTheDatabaseLacks(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := testenv.Postgres(t)
	open := func(name string) *sql.DB {
		db, err := sql.Open("postgres", server.URL(name))
		harness.Must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
	harness.Exec(t, open("postgres"), `CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0`)
	db := open("latin")
	harness.MigrateAsFirstRelease(t, db)
	harness.Must(t, schema.Migrate(t.Context(), db))
	harness.Exec(t, db, `INSERT INTO amends.outbox (consumer, type, payload, error) VALUES ('shop', 'Sale', '1', 'name \u202e costs 5 \u20ac')`)
	for _, text := range []string{`name \u202e costs`, "costs 5 €"} {
		messages, err := New(db, Config{}).Messages(t.Context(), MessageQuery{Text: text})
		if err != nil || len(messages.Items) != 1 {
			t.Errorf("%q: got %v, %v", text, messages.Items, err)
		}
	}
}
