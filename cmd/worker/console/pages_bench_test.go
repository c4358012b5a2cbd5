package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/cmd/worker/console"
	"github.com/amends/amends/test/harness"
)

// millions puts a million messages of the last hour in the history, and as many
// in the outbox. One in 100,000 is dead or rejected, so those lists read it all.
const millions = `
	INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('shop', 's', 'r');
	CREATE TEMPORARY VIEW made AS
	SELECT i, overlay(md5(i::text) PLACING lpad(to_hex(i), 12, '0') FROM 1)::uuid AS id, now() - (2e6 - i) * interval '1.5 ms' AS at,
	       i % 100000 = 0 AS rare, 'order-' || i AS key, md5(i::text) AS correlation,
	       ('{"Product":"teapot","Amount":2,"Customer":' || i || '}')::json AS payload
	FROM generate_series(1, 2000000) i;
	INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, consumer, type, key, correlation_id, payload)
	SELECT i, id, at, at + interval '1 s', 1, 0, false, CASE WHEN rare THEN 'rejected' ELSE 'applied' END, 'shop', 'Sale', key, correlation, payload
	FROM made WHERE i <= 1e6;
	INSERT INTO amends.outbox (id, message_id, create_time, state, consumer, type, key, correlation_id, payload)
	SELECT i, id, at, CASE WHEN rare THEN 'dead' ELSE 'pending' END, 'shop', 'Sale', key, correlation, payload FROM made WHERE i > 1e6`

func BenchmarkPages(b *testing.B) {
	db, _ := harness.Database(b)
	harness.Exec(b, db, millions)
	harness.Exec(b, db, `VACUUM ANALYZE`)
	id := harness.Value[string](b, db, `SELECT message_id FROM amends.outbox LIMIT 1`)
	handler := console.New(admin.New(db, admin.Config{}), console.Config{Token: token})
	for _, page := range [][2]string{
		{"overview", "/"}, {"charts", "/charts?span=1h"}, {"outbox", "/messages"}, {"dead", "/messages?state=dead"},
		{"settled", "/messages?state=settled"}, {"rejected", "/messages?state=rejected"},
		{"search", "/messages?q=Customer%22:1999999"}, {"search-settled", "/messages?state=settled&q=Customer%22:777777"},
		{"message", "/messages/" + id}, {"confirm", "/change/messages?verb=revoke&state=pending"},
		{"trace", "/trace?id=order-777777"}, {"sagas", "/sagas"}, {"jobs", "/jobs"}, {"actions", "/actions"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				request, response := httptest.NewRequest(http.MethodGet, page[1], nil), httptest.NewRecorder()
				request.Header.Set("Authorization", "Bearer "+token)
				if handler.ServeHTTP(response, request); response.Code != http.StatusOK {
					b.Fatal(response.Code, response.Body)
				}
			}
		})
	}
}
