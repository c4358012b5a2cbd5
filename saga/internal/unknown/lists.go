package unknown

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// A pairing says which element of a list became which.
type pairing struct {
	before, after []json.RawMessage
	// origin maps an index in after to one in before, and taken holds its values.
	origin map[int]int
	taken  map[int]bool
}

// origins maps the index of each element of after to that of the element of
// before that it came from. A new element has no entry. JSON gives an element no
// identity, so the strongest evidence is used first.
func origins(before, after []json.RawMessage) map[int]int {
	p := pairing{before, after, map[int]int{}, map[int]bool{}}
	p.pairIdentified()
	identified := len(p.origin)
	p.pairEqual()
	if len(after) == len(before) && identified == 0 && len(p.origin) < len(after) {
		// Nothing has an identifier, and this is more than a new order. An element
		// that now equals another's old value has more likely been edited than moved.
		clear(p.origin)
		clear(p.taken)
	}
	p.pairByPosition()
	return p.origin
}

func (p pairing) pair(after, before int) {
	if _, paired := p.origin[after]; !paired && !p.taken[before] {
		p.origin[after], p.taken[before] = before, true
	}
}

// A field is a name and its JSON value.
type field struct{ name, value string }

func (f field) isID() bool {
	return strings.EqualFold(f.name, "id") || slices.ContainsFunc([]string{"ID", "Id", "_id"}, func(s string) bool { return strings.HasSuffix(f.name, s) })
}

// identifiers returns the ids and the strings that only one element has, each
// with that element's index. Other numbers are too often equal by chance.
func identifiers(items []json.RawMessage) map[field]int {
	owners, repeated := map[field]int{}, map[field]bool{}
	for i, item := range items {
		for name, value := range decode[object](item) {
			f := field{name, string(value)}
			if _, seen := owners[f]; seen || repeated[f] {
				delete(owners, f)
				repeated[f] = true
			} else if f.isID() || value[0] == '"' && f.value != `""` {
				owners[f] = i
			}
		}
	}
	return owners
}

// pairIdentified pairs the elements that share an identifier, the best match first.
func (p pairing) pairIdentified() {
	type match struct{ after, before, ids, others int }
	var matches []match
	index := map[[2]int]int{}
	owners := identifiers(p.before)
	for f, after := range identifiers(p.after) {
		before, shared := owners[f]
		if !shared || p.differentIDs(after, before) {
			continue
		}
		i, seen := index[[2]int{after, before}]
		if !seen {
			i = len(matches)
			index[[2]int{after, before}] = i
			matches = append(matches, match{after: after, before: before})
		}
		if f.isID() {
			matches[i].ids++
		} else {
			matches[i].others++
		}
	}
	distance := func(m match) int { return max(m.after-m.before, m.before-m.after) }
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(b.ids-a.ids, b.others-a.others, distance(a)-distance(b), a.after-b.after, a.before-b.before)
	})
	for _, m := range matches {
		p.pair(m.after, m.before)
	}
}

// differentIDs reports whether two elements have a field named "id", and the
// first no longer has the value that the second had.
func (p pairing) differentIDs(after, before int) bool {
	fields := decode[object](p.after[after])
	for name, was := range decode[object](p.before[before]) {
		unset := slices.Contains([]string{`""`, "0", "null"}, string(was))
		if strings.EqualFold(name, "id") && !unset && !bytes.Equal(was, fields[name]) {
			return true
		}
	}
	return false
}

// pairEqual pairs the elements that did not change. Equal elements keep their
// order, and in a list that has not shrunk they keep their places if they can.
func (p pairing) pairEqual() {
	places := map[string][]int{}
	for i, item := range p.before {
		if len(p.after) >= len(p.before) && bytes.Equal(item, p.after[i]) {
			p.pair(i, i)
		}
		if !p.taken[i] {
			places[string(item)] = append(places[string(item)], i)
		}
	}
	for i, item := range p.after {
		if _, paired := p.origin[i]; !paired && len(places[string(item)]) > 0 {
			p.pair(i, places[string(item)][0])
			places[string(item)] = places[string(item)][1:]
		}
	}
}

// pairByPosition takes the remaining elements to have been edited in place,
// unless an element has moved or the list has shrunk.
func (p pairing) pairByPosition() {
	if len(p.after) < len(p.before) {
		return
	}
	for after, before := range p.origin {
		if after != before {
			return
		}
	}
	for i := range p.before {
		if !p.differentIDs(i, i) {
			p.pair(i, i)
		}
	}
}
