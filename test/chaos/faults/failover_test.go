package faults

import (
	"testing"
	"time"
)

func TestARunOfAnyDurationHasEveryFailoverAndEndsWithRedis(t *testing.T) {
	t.Parallel()
	failovers := []fault{{kind: failOverRedis, target: redisTarget}}
	for _, target := range []string{"reserve", "sell"} {
		for _, kind := range []Kind{stopStandby, promoteStandby, promoteAfterStop} {
			failovers = append(failovers, fault{kind: kind, target: target, repair: func() error { return nil }})
		}
	}
	for _, duration := range []time.Duration{time.Second, time.Minute, time.Hour} {
		blows, length := planFailovers(Config{Seed: 1}.random(failoverStream), failovers, duration)
		var free time.Duration
		seen := map[string]bool{}
		for _, b := range blows {
			if b.at < free+failoverInterval {
				t.Errorf("%s: %v comes too soon after %s", duration, b, free)
			}
			free, seen[string(b.kind)+b.target] = b.at+b.lasts, true
		}
		if last := blows[len(blows)-1]; len(seen) != len(failovers) || last.kind != failOverRedis {
			t.Errorf("%s: got %v", duration, blows)
		}
		if length < duration || length != free+failoverInterval {
			t.Errorf("%s: the run lasts %s, and its last failover ends at %s", duration, length, free)
		}
	}
}
