package patch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAPatchRebuildsItsDocumentAndOnlyFromItsBase(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		var pieces []string
		for range random.IntN(50) {
			pieces = append(pieces, fmt.Sprint("é", random.IntN(20)))
		}
		base := []byte(strings.Join(pieces, ","))
		pieces = slices.DeleteFunc(pieces, func(string) bool { return random.IntN(8) == 0 })
		want := strings.Join(slices.Insert(pieces, random.IntN(len(pieces)+1), "new"), ",")
		p := Diff(base, []byte(want))
		if got, err := p.Apply(base); err != nil || string(got) != want {
			t.Fatalf("from %q got %q and error %v, want %q", base, got, err, want)
		}
		if _, err := p.Apply(append(base, ' ')); err == nil {
			t.Fatalf("the patch of %q applies to another document", base)
		}
	}
}
