package inbox

// roomFor returns how many messages of a type this replica should claim, where there is
// no Redis. It leaves the rest to the other replicas.
func (r *receiver) roomFor(messageType string) int {
	l := r.lanes[messageType]
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.capacity(readAheadTime)-len(l.queue.held), 0)
}
