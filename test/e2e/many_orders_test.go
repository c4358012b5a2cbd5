package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestOrderWithWaitPrintsEachOfManyVerdictsOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	w.start("sell")
	w.succeed("reserve", "stock", "set", product, "1200")
	output := w.succeed("reserve", "order", product, "1", "--count", "1200", "--wait")
	equal(t, "sold", strings.Count(output, " applied: sold\n"), 1200)
	equal(t, "distinct lines", len(slices.Compact(slices.Sorted(slices.Values(lines(output))))), 1200)
	equal(t, "stock", w.stock(), 0)
	equal(t, "sales", w.number(w.sellDB, `SELECT count(*) FROM product_sell`), 1200)
}
