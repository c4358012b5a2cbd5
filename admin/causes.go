package admin

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
)

const (
	// sampleRows is about how many of a consumer's errors are read, and of its keys.
	sampleRows = 2000
	// candidateKeys is how many keys are counted in the index: this many of the
	// commonest in the sample, and as many of those that have failed.
	candidateKeys = 20
	// exactQueue is how far a key's messages are counted, before the sample stands in.
	exactQueue = 1000
	// shownCauses bounds a consumer's errors in a status, and its keys.
	shownCauses = 5
)

// readCauses finds each consumer's commonest errors and most blocking keys. A
// million rows may have as many of either, so it groups only a sample.
func (f *facts) readCauses(ctx context.Context, tx *pg.Tx) error {
	var rates []adminsql.SampleRate
	for _, b := range f.backlogs {
		if b.Errors > 0 || b.Keyed > 1 {
			rates = append(rates, adminsql.SampleRate{Consumer: b.Consumer, Errors: b.Errors/sampleRows + 1, Keys: b.Keyed/sampleRows + 1})
		}
	}
	samples, err := adminsql.Samples(ctx, tx, rates, 4*sampleRows*len(rates))
	if err != nil {
		return err
	}
	byConsumer := map[string][]adminsql.Sample{}
	for _, s := range samples {
		byConsumer[s.Consumer] = append(byConsumer[s.Consumer], s)
	}
	f.errors, f.keys = map[string][]CommonError{}, map[string][]BlockingKey{}
	for _, rate := range rates {
		f.errors[rate.Consumer] = commonErrors(rate, byConsumer[rate.Consumer])
		if f.keys[rate.Consumer], err = blockingKeys(ctx, tx, rate, byConsumer[rate.Consumer]); err != nil {
			return err
		}
	}
	return nil
}

// variableParts matches what tells apart the errors of one cause: UUIDs and numbers.
var variableParts = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\d+`)

func commonErrors(rate adminsql.SampleRate, samples []adminsql.Sample) (all []CommonError) {
	place := map[string]int{}
	for _, s := range samples {
		if !s.ForError {
			continue
		}
		shape := variableParts.ReplaceAllLiteralString(s.Error, "0")
		if _, known := place[shape]; !known {
			place[shape] = len(all)
			all = append(all, CommonError{Error: s.Error, Example: s.ID, Estimated: rate.Errors > 1})
		}
		all[place[shape]].Count += rate.Errors
	}
	slices.SortStableFunc(all, func(a, b CommonError) int { return b.Count - a.Count })
	return all[:min(len(all), shownCauses)]
}

func blockingKeys(ctx context.Context, tx *pg.Tx, rate adminsql.SampleRate, samples []adminsql.Sample) (all []BlockingKey, err error) {
	estimates, failed := map[string]int{}, map[string]bool{}
	for _, s := range samples {
		if s.ForKey {
			estimates[s.Key] += rate.Keys
		}
		if s.Key != "" && s.Error != "" {
			failed[s.Key] = true
		}
	}
	commonest := func(a, b string) int { return cmp.Or(estimates[b]-estimates[a], cmp.Compare(a, b)) }
	candidates := slices.Concat(
		slices.SortedFunc(maps.Keys(estimates), commonest)[:min(len(estimates), candidateKeys)],
		slices.SortedFunc(maps.Keys(failed), commonest)[:min(len(failed), candidateKeys)])
	slices.Sort(candidates)

	queues, err := adminsql.Queues(ctx, tx, rate.Consumer, slices.Compact(candidates), exactQueue)
	for _, q := range queues {
		key := BlockingKey{Key: q.Key, Waiting: q.Waiting, Head: q.Head, HeadState: q.HeadState, HeadError: q.HeadError}
		if q.Waiting == exactQueue {
			key.Waiting, key.Estimated = max(exactQueue, estimates[q.Key]-1), rate.Keys > 1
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
