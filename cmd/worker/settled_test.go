package main

import (
	"regexp"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestSettledMessagesShowTheTimeThatTheyAreSortedBy(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	harness.Exec(t, d.db, `
		INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, reason, consumer, type, payload)
		VALUES (1, gen_random_uuid(), '2001-01-01Z', '2001-01-04Z', 1, 0, false, 'rejected', 'sold out', 'shop', 'Sale', '0'),
		       (2, gen_random_uuid(), '2001-01-02Z', '2001-01-03Z', 1, 0, false, 'applied', NULL, 'shop', 'Sale', '0')`)
	got, err := d.run("messages list --settled")
	if err != nil || !regexp.MustCompile(`SETTLED .* 2001-01-04T00:00:00Z sold out .* 2001-01-03T`).MatchString(got) {
		t.Errorf("%v: %s", err, got)
	}
}
