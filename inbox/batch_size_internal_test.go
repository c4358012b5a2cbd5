package inbox

import (
	"testing"
	"time"

	"github.com/amends/amends/internal/attempt"
)

func TestABatchGrowsAsFarAsItsHandlersCostAllows(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		// The handler takes fixed, and each more for every message.
		fixed, each time.Duration
		// The largest batch must be in this range.
		least, most int
	}{
		"fast":                     {fixed: ms, each: ms / 100, least: maxBatchSize, most: maxBatchSize},
		"slow for each message":    {each: 40 * ms, least: 2, most: 4},
		"seconds for each message": {each: 5000 * ms, least: 1, most: 2},
		"near its timeout":         {each: 20000 * ms, least: 1, most: 1},
		"a fixed second":           {fixed: 1000 * ms, each: ms, least: 256, most: 512},
		"five fixed seconds":       {fixed: 5000 * ms, each: ms, least: 512, most: maxBatchSize},
	} {
		l := &lane{handler: &handler{settings: settings{timeout: attempt.DefaultTimeout, batchSize: maxBatchSize}}, limit: 1}
		largest := 0
		for range 30 {
			largest = max(largest, l.limit)
			l.adapt(l.limit, result{handling: test.fixed + time.Duration(l.limit)*test.each})
		}
		if largest < test.least || largest > test.most {
			t.Errorf("%s: the largest batch had %d messages, want %d to %d", name, largest, test.least, test.most)
		}
	}
}
