package pg

import (
	"database/sql"
	"reflect"
)

// Unwrap returns the *sql.Tx inside a bun.Tx, and any other transaction as it is.
// bun fills in its own placeholders, and drops the arguments for PostgreSQL's.
func Unwrap(tx CallerTx) CallerTx {
	value := reflect.Indirect(reflect.ValueOf(tx))
	if value.Kind() != reflect.Struct || value.Type().PkgPath() != "github.com/uptrace/bun" {
		return tx
	}
	if field := value.FieldByName("Tx"); field.IsValid() {
		if inner, ok := reflect.TypeAssert[*sql.Tx](field); ok {
			return inner
		}
	}
	return tx
}
