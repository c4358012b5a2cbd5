package migrate

import (
	"context"
	"database/sql"
	"fmt"
)

// checkEncoding refuses a database that cannot store every character. SQL_ASCII
// can, as it stores the bytes that it is given.
func checkEncoding(ctx context.Context, db *sql.DB) error {
	var encoding string
	if err := db.QueryRowContext(ctx, `SHOW server_encoding`).Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("the database's encoding is %s, which cannot store all the text that messages carry: "+
			"create the database with ENCODING 'UTF8'", encoding)
	}
	return nil
}
