package admin

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/pg"
)

const (
	// sampleRows is about how many of a consumer's errors are read, and of its keys.
	sampleRows = 2000
	// suspectKeys is how many keys are counted in the index: this many of the
	// commonest in the sample, and as many of those that have failed.
	suspectKeys = 20
	// exactQueue is how far a key's messages are counted, before the sample stands in.
	exactQueue = 1000
	// shownCauses bounds a consumer's errors in a status, and its keys.
	shownCauses = 5
)

// readCauses finds each consumer's commonest errors and most blocking keys. A
// million rows may have as many of either, so it groups only a sample.
func (f *facts) readCauses(ctx context.Context, tx *pg.Tx) error {
	var draws []adminsql.Draw
	for _, b := range f.backlogs {
		if b.Errors > 0 || b.Keyed > 1 {
			draws = append(draws, adminsql.Draw{Consumer: b.Consumer, Errors: b.Errors/sampleRows + 1, Keys: b.Keyed/sampleRows + 1})
		}
	}
	specimens, err := adminsql.Samples(ctx, tx, draws, 4*sampleRows*len(draws))
	if err != nil {
		return err
	}
	byConsumer := map[string][]adminsql.Sample{}
	for _, s := range specimens {
		byConsumer[s.Consumer] = append(byConsumer[s.Consumer], s)
	}
	f.errors, f.keys = map[string][]CommonError{}, map[string][]BlockingKey{}
	for _, draw := range draws {
		f.errors[draw.Consumer] = commonErrors(draw, byConsumer[draw.Consumer])
		if f.keys[draw.Consumer], err = blockingKeys(ctx, tx, draw, byConsumer[draw.Consumer]); err != nil {
			return err
		}
	}
	return nil
}

// particular matches what tells apart the errors of one cause: UUIDs and numbers.
var particular = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\d+`)

func commonErrors(draw adminsql.Draw, specimens []adminsql.Sample) (all []CommonError) {
	place := map[string]int{}
	for _, s := range specimens {
		if !s.ForError {
			continue
		}
		shape := particular.ReplaceAllLiteralString(s.Error, "0")
		if _, known := place[shape]; !known {
			place[shape] = len(all)
			all = append(all, CommonError{Error: s.Error, Example: s.ID, Estimated: draw.Errors > 1})
		}
		all[place[shape]].Count += draw.Errors
	}
	slices.SortStableFunc(all, func(a, b CommonError) int { return b.Count - a.Count })
	return all[:min(len(all), shownCauses)]
}

func blockingKeys(ctx context.Context, tx *pg.Tx, draw adminsql.Draw, specimens []adminsql.Sample) (all []BlockingKey, err error) {
	estimates, failed := map[string]int{}, map[string]bool{}
	for _, s := range specimens {
		if s.ForKey {
			estimates[s.Key] += draw.Keys
		}
		if s.Key != "" && s.Error != "" {
			failed[s.Key] = true
		}
	}
	commonest := func(a, b string) int { return cmp.Or(estimates[b]-estimates[a], cmp.Compare(a, b)) }
	suspects := slices.Concat(
		slices.SortedFunc(maps.Keys(estimates), commonest)[:min(len(estimates), suspectKeys)],
		slices.SortedFunc(maps.Keys(failed), commonest)[:min(len(failed), suspectKeys)])
	slices.Sort(suspects)

	queues, err := adminsql.Queues(ctx, tx, draw.Consumer, slices.Compact(suspects), exactQueue)
	for _, q := range queues {
		key := BlockingKey{Key: q.Key, Waiting: q.Waiting, Head: q.Head, HeadState: q.HeadState, HeadError: q.HeadError}
		if q.Waiting == exactQueue {
			key.Waiting, key.Estimated = max(exactQueue, estimates[q.Key]-1), draw.Keys > 1
		}
		if key.Waiting > 0 {
			all = append(all, key)
		}
	}
	// A key that is stuck matters more than a longer one that moves.
	moves := func(k BlockingKey) int {
		if k.HeadError == "" {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(all, func(a, b BlockingKey) int { return cmp.Or(moves(a)-moves(b), b.Waiting-a.Waiting) })
	return all[:min(len(all), shownCauses)], err
}
