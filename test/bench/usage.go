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

// readUsage sums over this process and the servers and programs that it has
// started. A process that has exited is in its parent's count.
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
		used := cpuTime(s)
		switch {
		case pid == self:
			u.program += used
		case s.PPID != self && stats[s.PPID].PPID != self:
		case s.Comm == "postgres":
			u.postgres += used
		case s.Comm == "redis-server":
			u.redis += used
		default:
			u.program += used
		}
	}
	return u, nil
}

// cpuTime is that of a process, with its children that have exited.
func cpuTime(s procfs.ProcStat) time.Duration {
	return (time.Duration(s.UTime+s.STime) + time.Duration(s.CUTime+s.CSTime)) * clockTick
}

func processStat(pid int) (procfs.ProcStat, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

// residentMB is the memory of the contestant's largest process.
func (t *trial) residentMB() (largest float64) {
	var pids []int
	for _, p := range t.programs {
		pids = append(pids, p.PID())
	}
	if pids == nil {
		pids = []int{os.Getpid()}
	}
	for _, pid := range pids {
		if stat, err := processStat(pid); err == nil { // It fails for one that is not running.
			largest = max(largest, float64(stat.ResidentMemory())/1e6)
		}
	}
	return largest
}
