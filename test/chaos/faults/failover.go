package faults

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	stopStandby      Kind = "stop standby"
	promoteStandby   Kind = "promote standby"
	promoteAfterStop Kind = "stop, then promote"
	failOverRedis    Kind = "Redis failover"
)

const (
	// failoverGap is the least time for work between two failovers, and after the last.
	failoverGap = 3 * time.Second
	// longAbsence outlasts the programs' timeouts, so that a program that cancels
	// a waiting COMMIT has done so before the standby is promoted.
	longAbsence = 12 * time.Second
)

// planFailovers draws as many rounds as fit in duration, and at least one. A round
// has every failover once, one after another. It returns how long the run must last.
func planFailovers(random *rand.Rand, failovers []fault, duration time.Duration) (blows []blow, length time.Duration) {
	for {
		next, end := planFailoverRound(random, failovers, length)
		if len(blows) > 0 && end+failoverGap > duration {
			break
		}
		blows, length = append(blows, next...), end
	}
	length += failoverGap
	spare := max(duration-length, 0)
	for i := range blows {
		blows[i].at += spare * time.Duration(i+1) / time.Duration(len(blows))
	}
	return blows, length + spare
}

// planFailoverRound puts the Redis failover last. So a run ends with one, and no
// later kill or cut helps the programs to find the new master.
func planFailoverRound(random *rand.Rand, failovers []fault, start time.Duration) (blows []blow, end time.Duration) {
	failovers = slices.Clone(failovers)
	random.Shuffle(len(failovers), func(i, j int) { failovers[i], failovers[j] = failovers[j], failovers[i] })
	if i := slices.IndexFunc(failovers, func(f fault) bool { return f.kind == failOverRedis }); i >= 0 {
		last := len(failovers) - 1
		failovers[i], failovers[last] = failovers[last], failovers[i]
	}
	end = start
	for _, f := range failovers {
		b := blow{fault: f, at: end + failoverGap}
		switch {
		case f.kind == promoteAfterStop:
			b.lasts = longAbsence
		case f.mend != nil:
			b.lasts = between(random, longestOutage/2, 2*longestOutage)
		}
		blows, end = append(blows, b), b.at+b.lasts
	}
	return blows, end
}
