package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// withInheritedGrants calls migrate, and gives what that creates in the schema amends
// the privileges that a role has on all of the schema's tables, or all of its functions.
// So GRANT ... ON ALL TABLES lasts through upgrades, and a narrower role gains nothing.
//
// They are default privileges while migrate runs, so they commit with each new object.
func withInheritedGrants(ctx context.Context, db *sql.DB, migrate func() error) error {
	var grant, revoke sql.NullString
	if err := db.QueryRowContext(ctx, inheritedGrants).Scan(&grant, &revoke); err != nil {
		return fmt.Errorf("read the privileges on the existing tables: %w", err)
	}
	if !grant.Valid {
		return migrate()
	}
	if _, err := db.ExecContext(ctx, grant.String); err != nil {
		return fmt.Errorf("pass privileges on to new tables: %w", err)
	}
	err := migrate()
	_, revokeErr := db.ExecContext(context.WithoutCancel(ctx), revoke.String)
	return errors.Join(err, revokeErr)
}

// inheritedGrants returns the statements that add and remove those default privileges,
// or NULLs. It leaves out any that an operator has already made a default.
//
// Sequences follow the tables, since a role that only sends may have all of them.
const inheritedGrants = `
	WITH objects AS (
		SELECT 'r' AS kind, oid, coalesce(relacl, acldefault('r', relowner)) AS acl FROM pg_class
		WHERE relnamespace = to_regnamespace('amends') AND relkind IN ('r', 'p') AND NOT relispartition
		  AND relname <> 'compatibility' AND relname !~ '_migrations$'
		UNION ALL
		SELECT 'f', oid, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
		WHERE pronamespace = to_regnamespace('amends')),
	common AS (
		SELECT kind, grantee, privilege_type FROM objects o, aclexplode(acl)
		GROUP BY kind, grantee, privilege_type
		HAVING count(DISTINCT oid) = (SELECT count(*) FROM objects WHERE kind = o.kind)),
	missing AS (
		SELECT kind, grantee, privilege_type FROM common
		UNION
		SELECT 'S', grantee, CASE privilege_type WHEN 'INSERT' THEN 'USAGE' ELSE 'SELECT' END FROM common
		WHERE privilege_type IN ('INSERT', 'SELECT')
		EXCEPT
		SELECT defaclobjtype::text, grantee, privilege_type FROM pg_default_acl, aclexplode(defaclacl)
		WHERE defaclnamespace = to_regnamespace('amends') AND pg_get_userbyid(defaclrole) = current_user)
	SELECT string_agg(format('ALTER DEFAULT PRIVILEGES IN SCHEMA amends GRANT %s ON %s TO %s', privilege_type, target, who), '; '),
	       string_agg(format('ALTER DEFAULT PRIVILEGES IN SCHEMA amends REVOKE %s ON %s FROM %s', privilege_type, target, who), '; ')
	FROM missing, LATERAL (
		SELECT CASE kind WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' ELSE 'FUNCTIONS' END AS target,
		       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END AS who) names
	WHERE pg_get_userbyid(grantee) <> current_user`
