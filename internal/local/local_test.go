package local_test

import (
	"testing"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/internal/local"
	"github.com/amends/amends/message"
)

func TestItKeepsTheTransportsContract(t *testing.T) {
	t.Parallel()
	amendstest.CheckTransport(t, message.Local, func(*testing.T) message.Transport { return local.New("shop") })
}
