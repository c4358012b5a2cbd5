package schema_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	_ "github.com/lib/pq"

	"github.com/amends/amends/sql/schema"
)

func ExampleMigrate() {
	db, err := sql.Open("postgres", os.Getenv("AMENDS_DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	if err := schema.Migrate(context.Background(), db); err != nil {
		log.Fatal(err)
	}
}
