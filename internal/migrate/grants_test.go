package migrate_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/lib/pq"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestNewObjectsGetThePrivilegesThatARoleHasOnAllOthers(t *testing.T) {
	t.Parallel()
	db, _ := testenv.Database(t)
	const first = `CREATE TABLE amends.a (); CREATE TABLE amends.b (); CREATE SEQUENCE amends.s;
		CREATE FUNCTION amends.f() RETURNS int LANGUAGE sql AS 'SELECT 1'`
	const second = `CREATE TABLE amends.c (); CREATE SEQUENCE amends.t`
	const third = `CREATE TABLE amends.d (); CREATE FUNCTION amends.g() RETURNS int LANGUAGE sql AS 'SELECT 1'`
	harness.Exec(t, db, `ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC`)
	harness.Must(t, release(first).Up(t.Context(), db))
	role := func(grants string) string {
		name := `A "role" ` + rand.Text()
		harness.Exec(t, db, fmt.Sprintf(`CREATE ROLE %[1]s; `+grants, pq.QuoteIdentifier(name)))
		t.Cleanup(func() { _, _ = db.Exec(fmt.Sprintf(`DROP OWNED BY %[1]s; DROP ROLE %[1]s`, pq.QuoteIdentifier(name))) })
		return name
	}
	worker := role(`GRANT SELECT, INSERT, DELETE ON ALL TABLES IN SCHEMA amends TO %[1]s; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA amends TO %[1]s`)
	reader := role(`GRANT SELECT ON ALL TABLES IN SCHEMA amends TO %[1]s; ALTER DEFAULT PRIVILEGES IN SCHEMA amends GRANT SELECT ON TABLES TO %[1]s`)
	sender := role(`GRANT SELECT ON amends.a TO %[1]s; GRANT INSERT ON amends.b TO %[1]s; GRANT USAGE ON amends.s TO %[1]s`)

	if release(first, second, `SELECT 1/0`).Up(t.Context(), db) == nil {
		t.Fatal("a failing migration succeeded")
	}
	harness.Must(t, release(first, second, third).Up(t.Context(), db))

	for name, want := range map[string]string{worker: "t t t f t t", reader: "t f f f f f", sender: "f f f f f f"} {
		harness.Expect(t, db, want, `
			SELECT concat_ws(' ', has_table_privilege($1, 'amends.c', 'SELECT'), has_table_privilege($1, 'amends.c', 'INSERT'),
			       has_table_privilege($1, 'amends.d', 'DELETE'), has_table_privilege($1, 'amends.d', 'TRUNCATE'),
			       has_sequence_privilege($1, 'amends.t', 'USAGE'), has_function_privilege($1, 'amends.g()', 'EXECUTE'))`, name)
	}
	// Only the operator's own default privilege is left.
	harness.Expect(t, db, reader+" SELECT", `
		SELECT string_agg(pg_get_userbyid(grantee) || ' ' || privilege_type, ',')
		FROM pg_default_acl, aclexplode(defaclacl) WHERE defaclnamespace <> 0`)
}
