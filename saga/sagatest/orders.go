package sagatest

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/amends/amends/saga/internal/core"
)

// otherOrders returns up to limit orders of the branches, besides the one that is given. If
// there are more, it draws them at random, and the same ones each time.
func otherOrders(branches []string, limit int) [][]string {
	possible := 1
	for n := 2; n <= len(branches) && possible <= limit; n++ {
		possible *= n
	}
	random := rand.New(rand.NewPCG(1, 1))
	orders := [][]string{branches}
	for len(orders) < min(possible, limit+1) {
		order := slices.Clone(branches)
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		if !slices.ContainsFunc(orders, func(known []string) bool { return slices.Equal(known, order) }) {
			orders = append(orders, order)
		}
	}
	return orders[1:]
}

// rank is the place of a task's branch in the run's order, or -1 if it has none.
func (r *run) rank(task string) int {
	return slices.Index(r.order, strings.TrimPrefix(task, core.UndoName("")))
}

// noteBranches records the branches that have begun, and puts them in the run's order.
func (r *run) noteBranches() {
	for _, t := range r.instance.Tasks {
		if t.Branch != "" && !r.instance.Compensating && !slices.Contains(r.branches, t.Name) {
			r.branches = append(r.branches, t.Name)
		}
	}
	byRank := func(a, b core.Task) int { return r.rank(a.Name) - r.rank(b.Name) }
	r.reordered = !slices.IsSortedFunc(r.instance.Tasks, byRank)
	slices.SortStableFunc(r.instance.Tasks, byRank)
}

func (r *run) sortInFlight() {
	slices.SortStableFunc(r.inFlight, func(a, b *pendingMessage) int {
		return cmp.Or(a.at.Compare(b.at), r.rank(a.task)-r.rank(b.task))
	})
}

// finishCall ends the first of the calls in progress, unless a message comes before it. Then
// it delivers that message instead.
func (r *run) finishCall(ctx context.Context) *core.Result {
	slices.SortStableFunc(r.calls, func(a, b *core.Job) int { return r.rank(a.Task.Name) - r.rank(b.Task.Name) })
	job := r.calls[0]
	r.sortInFlight()
	if len(r.inFlight) > 0 && !r.inFlight[0].at.After(r.now) && r.rank(r.inFlight[0].task) < r.rank(job.Task.Name) {
		r.wait(ctx, r.now)
		return nil
	}
	r.calls = r.calls[1:]
	result := r.call(ctx, job)
	if result == nil {
		// The crash loses the other calls too, after they have taken effect.
		for _, lost := range r.calls {
			_, _ = r.invoke(ctx, r.env(lost))
		}
		r.calls = nil
	}
	return result
}
