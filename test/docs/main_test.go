package docs

import (
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
