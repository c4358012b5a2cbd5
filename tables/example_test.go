package tables_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/reserve"
	"github.com/amends/amends/tables"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func Example() {
	ctx, stage := context.Background(), harness.NewStage()
	defer stage.Close()
	db := stage.DB
	check(reserve.Migrate(ctx, db))
	check(tables.SetStock(ctx, db, "Kettle", 10))

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	defer tx.Rollback()
	stock, err := tables.LockStock(ctx, tx, []string{"Kettle"}, true)
	check(err)
	if stock["Kettle"] >= 3 {
		check(tables.DeductStock(ctx, tx, map[string]int64{"Kettle": 3}))
	}
	check(tx.Commit())

	fmt.Println(tables.ListProductStock(ctx, db))
	// Output: [{Kettle 7}] <nil>
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
