package main

import (
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestAShortenedIDNamesOneMessageOrIsRefused(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	const id, twin, digits = "01900000-0000-7000-8000-000134ac7d9c", "01900000-0000-7000-8000-000234ac7d9c", "01900000-0000-7000-8000-000012345678"
	d.put(`state = 'dead', message_id = '` + id + `'`)
	d.put(`message_id = '` + digits + `'`)
	for _, short := range []string{"…34ac7d9c", "...34AC7D9C", "34ac7d9c"} {
		d.prints("messages show "+short, "id: "+id)
	}
	d.prints("messages show …12345678", "id: "+digits)
	d.fails("messages show 12345678", "message 12345678:")
	d.fails("messages show …ffffffff", "message …ffffffff:")
	d.prints("messages retry …34ac7d9c", "Retried 1 message.")

	d.put(`message_id = '` + twin + `'`)
	d.fails("messages show …34ac7d9c", "worker messages list --search 34ac7d9c")
	d.fails("messages revoke …34ac7d9c", "several ids")
	d.prints("messages list --search 34ac7d9c", id, twin)
	harness.Expect(t, d.db, 0, `SELECT count(*) FROM amends.outbox WHERE revoked`)
}
