package saga

import "github.com/amends/amends/saga/internal/core"

// Consumers has an entry for the name of each registered saga. It lists the
// consumers that the saga's remote steps send to.
func (e *Engine) Consumers() map[string][]string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	bySaga := map[string][]string{}
	for _, s := range e.definitions {
		consumers := bySaga[s.Name]
		for _, step := range s.Branches() {
			for _, action := range []core.Action{step.Do, step.Undo} {
				if action.Kind == core.Remote {
					consumers = append(consumers, action.Consumer)
				}
			}
		}
		bySaga[s.Name] = consumers
	}
	return bySaga
}
