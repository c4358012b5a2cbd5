package attempt

import "database/sql"

// groupCommitConcurrency is enough transactions at once for PostgreSQL to write
// several commits with one flush.
const groupCommitConcurrency = 16

// DefaultConcurrency returns how many transactions of one message each should run
// at once on a pool. It leaves half of a bounded pool to other work.
func DefaultConcurrency(pool sql.DBStats) int {
	if pool.MaxOpenConnections <= 0 {
		return groupCommitConcurrency
	}
	return max(min(groupCommitConcurrency, pool.MaxOpenConnections/2), 1)
}
