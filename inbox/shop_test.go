package inbox_test

import (
	"testing"

	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// A shop is a harness.Shop, to which this package's tests add their own steps.
type shop struct {
	harness.Shop
	t *testing.T
}

func newShop(t *testing.T, policy outbox.Consumer) shop {
	t.Helper()
	return shop{harness.NewShop(t, policy), t}
}
