package inbox

import (
	"maps"
	"slices"
)

// Types returns the message types that have a handler, sorted.
func (in *Inbox) Types() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Sorted(maps.Keys(in.handlers))
}
