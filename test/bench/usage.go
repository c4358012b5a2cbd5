package main

import (
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// clockTick is the unit of CPU time in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// A usage is the CPU time used so far.
type usage struct{ program, postgres, redis time.Duration }

func (u usage) since(before usage) usage {
	return usage{u.program - before.program, u.postgres - before.postgres, u.redis - before.redis}
}

func (u usage) total() time.Duration { return u.program + u.postgres + u.redis }

// readUsage sums over this process and the servers that it has started. A
// backend that has exited is in its postmaster's count.
func readUsage() (u usage, err error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return u, fmt.Errorf("measuring CPU time needs Linux's /proc: %w", err)
	}
	stats := map[int]procfs.ProcStat{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil { // It fails for one that has just exited.
			stats[p.PID] = stat
		}
	}
	self := os.Getpid()
	for pid, s := range stats {
		own := time.Duration(s.UTime+s.STime) * clockTick
		switch {
		case pid == self:
			u.program = own
		case s.PPID != self && stats[s.PPID].PPID != self:
		case s.Comm == "postgres":
			u.postgres += own + time.Duration(s.CUTime+s.CSTime)*clockTick
		case s.Comm == "redis-server":
			u.redis += own
		}
	}
	return u, nil
}

// residentMB is this process's memory, or 0 where [readUsage] fails too.
func residentMB() float64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	stat, _ := self.Stat()
	return float64(stat.ResidentMemory()) / 1e6
}
