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
	// failoverInterval is the least time for work between two failovers, and after the last.
	failoverInterval = 3 * time.Second
	// longStandbyStop outlasts the programs' timeouts, so that a program that cancels
	// a waiting COMMIT has done so before the standby is promoted.
	longStandbyStop = 12 * time.Second
)

// planFailovers draws as many rounds as fit in duration, and at least one. A round
// has every failover once, one after another. It returns how long the run must last.
func planFailovers(random *rand.Rand, failovers []fault, duration time.Duration) (planned []plannedFault, length time.Duration) {
	for {
		next, end := planFailoverRound(random, failovers, length)
		if len(planned) > 0 && end+failoverInterval > duration {
			break
		}
		planned, length = append(planned, next...), end
	}
	length += failoverInterval
	spare := max(duration-length, 0)
	for i := range planned {
		planned[i].at += spare * time.Duration(i+1) / time.Duration(len(planned))
	}
	return planned, length + spare
}

// planFailoverRound puts the Redis failover last. So a run ends with one, and no
// later kill or cut helps the programs to find the new master.
func planFailoverRound(random *rand.Rand, failovers []fault, start time.Duration) (planned []plannedFault, end time.Duration) {
	failovers = slices.Clone(failovers)
	random.Shuffle(len(failovers), func(i, j int) { failovers[i], failovers[j] = failovers[j], failovers[i] })
	if i := slices.IndexFunc(failovers, func(f fault) bool { return f.kind == failOverRedis }); i >= 0 {
		last := len(failovers) - 1
		failovers[i], failovers[last] = failovers[last], failovers[i]
	}
	end = start
	for _, f := range failovers {
		b := plannedFault{fault: f, at: end + failoverInterval}
		switch {
		case f.kind == promoteAfterStop:
			b.lasts = longStandbyStop
		case f.repair != nil:
			b.lasts = between(random, longestOutage/2, 2*longestOutage)
		}
		planned, end = append(planned, b), b.at+b.lasts
	}
	return planned, end
}
