package inbox

import (
	"time"

	"github.com/amends/amends/internal/wire"
)

// Tick returns the time, in UTC, for which a schedule sent this message or the one
// that led to it. After downtime that is earlier than Time. It is zero if no schedule did.
func (m Message[P]) Tick() time.Time { return wire.ParseTickID(m.CorrelationID) }
