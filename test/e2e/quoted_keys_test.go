package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
)

func TestAKeyIsTheSameWithAndWithoutItsQuotes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	body, long := order{1, 1}.body(), strings.Repeat("k", 255)
	pairs := [][2]string{{`"k1"`, `k1`}, {`k2`, `"k2"`}, {`"a\"b\\c"`, `a"b\c`}, {`"` + long + `"`, long}, {`"k1`, `"k1`}, {`"\"k1\""`, `"\"k1\""`}}
	for _, pair := range pairs {
		first := post(t, reserve, body, keyHeader, pair[0])
		equal(t, pair[0], first.code, http.StatusAccepted)
		for _, key := range pair {
			equal(t, "a repeat under "+key, post(t, reserve, body, keyHeader, key).ID, first.ID)
			equal(t, "another order under "+key, post(t, reserve, order{2, 1}.body(), keyHeader, key).code, http.StatusUnprocessableEntity)
		}
	}
	equal(t, "an empty key", post(t, reserve, body, keyHeader, `""`).code, http.StatusBadRequest)

	racing := make([]response, 20)
	var callers sync.WaitGroup
	for i := range racing {
		callers.Go(func() {
			racing[i], _ = call(t.Context(), reserve, http.MethodPost, "/orders", body, keyHeader, []string{`"race"`, "race"}[i%2])
		})
	}
	callers.Wait()
	for _, r := range racing {
		equal(t, "a racing request's order", r.ID, racing[0].ID)
	}
	equal(t, "stock", w.stock(), startingStock-int64(len(pairs))-1)
	equal(t, "keys that a first-release process would find",
		w.number(w.reserveDB, `SELECT count(*) FROM order_key WHERE key IN ('"k1"', 'k1') AND answer = 'placed'`), 2)
}

func TestKeysThatTheFirstReleaseStoredWithTheirQuotesStillHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stored := map[string]uuid.UUID{`"a"`: uuid.New(), `"b"`: uuid.New(), `"twice"`: uuid.New(), `twice`: uuid.New()}
	for key, id := range stored {
		w.exec(w.reserveDB, `INSERT INTO order_key VALUES ($1, '1 for 1 of ProductCode', 'placed', $2)`, key, id)
	}
	reserve := w.start("reserve")
	for _, c := range [][2]string{{`a`, `"a"`}, {`"a"`, `"a"`}, {`"b"`, `"b"`}, {`b`, `"b"`}, {`"twice"`, `"twice"`}, {`twice`, `twice`}} {
		equal(t, "the order under "+c[0], post(t, reserve, order{1, 1}.body(), keyHeader, c[0]).ID, stored[c[1]])
	}
	equal(t, "stock", w.stock(), startingStock)
}
