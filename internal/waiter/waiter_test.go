package waiter_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amends/amends/internal/waiter"
)

func TestWaitersShareReadsAndWakeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waiters, badKey = 1000, -1
		var reads atomic.Int64
		var settled atomic.Bool
		errBadKey := errors.New("bad key")
		p := waiter.New(func(_ context.Context, keys []int) (map[int]bool, error) {
			reads.Add(1)
			if slices.Contains(keys, badKey) {
				return nil, errBadKey
			}
			rows := map[int]bool{}
			for _, key := range keys {
				rows[key] = settled.Load()
			}
			return rows, nil
		}, errors.New("not found"))
		ended := func(settled bool) bool { return settled }

		var group sync.WaitGroup
		for key := range waiters {
			group.Go(func() {
				if _, err := p.Wait(t.Context(), key, ended); err != nil {
					t.Errorf("key %d: %v", key, err)
				}
			})
		}
		time.Sleep(time.Second)
		if n := reads.Load(); n > 12 {
			t.Errorf("%d reads in a second", n)
		}
		if _, err := p.Wait(t.Context(), badKey, ended); !errors.Is(err, errBadKey) {
			t.Errorf("the bad key got %v", err)
		}

		start := time.Now()
		settled.Store(true)
		for key := range waiters {
			p.Changed(key)
		}
		group.Wait()
		if elapsed := time.Since(start); elapsed > 5*time.Millisecond {
			t.Errorf("the waits ended after %s", elapsed)
		}

		before := reads.Load()
		time.Sleep(time.Minute)
		if reads.Load() != before {
			t.Error("it reads while nobody waits")
		}
	})
}
