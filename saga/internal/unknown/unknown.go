// Package unknown keeps the fields of stored JSON that a program's types lack,
// so that old code does not erase what newer code has written.
//
// It compares three documents: the stored one, the same after decoding and
// encoding it (before), and what the program made of it (after). A field that
// is stored but missing from before is unknown. A field or a map key that is in
// before but not in after was removed on purpose, and stays removed.
package unknown

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Keep returns after, with the unknown fields of stored put back. reencode
// decodes a document into the program's type and encodes it again.
func Keep(stored, before, after []byte, reencode func([]byte) ([]byte, error)) []byte {
	found := map[string]bool{}
	merged := merge(stored, before, after, func(name string) bool {
		found[name] = true
		return true
	})
	if len(found) == 0 {
		return after
	}

	// A type with its own decoder may read a field that it never writes, such as a
	// former name. To put that field back could undo the program's change.
	want, _ := reencode(after)
	unchanged := func(document []byte) bool {
		got, err := reencode(document)
		return err == nil && bytes.Equal(got, want)
	}
	if unchanged(merged) {
		return merged
	}
	merged = after
	kept := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		kept[name] = true
		if candidate := merge(stored, before, after, func(name string) bool { return kept[name] }); unchanged(candidate) {
			merged = candidate
		} else {
			delete(kept, name)
		}
	}
	return merged
}

type object = map[string]json.RawMessage

// merge puts back the unknown fields that keep accepts. With none, it returns
// after byte for byte.
func merge(stored, before, after json.RawMessage, keep func(name string) bool) json.RawMessage {
	switch {
	case bytes.Equal(stored, before):
		return after
	case bytes.HasPrefix(after, []byte("{")):
		return mergeObject(stored, before, after, keep)
	case bytes.HasPrefix(after, []byte("[")):
		return mergeList(stored, before, after, keep)
	}
	return after
}

func mergeObject(stored, before, after json.RawMessage, keep func(string) bool) json.RawMessage {
	beforeFields, fields := decode[object](before), decode[object](after)
	beforeName, afterName := matcher(beforeFields), matcher(fields)
	changed := false
	for name, value := range decode[object](stored) {
		was, known := beforeName(name)
		is, present := afterName(name)
		switch {
		case !known && !present && keep(name):
			fields[name], changed = value, true
		case present && (!known || was == is):
			merged := merge(value, beforeFields[was], fields[is], keep)
			changed = changed || !bytes.Equal(merged, fields[is])
			fields[is] = merged
		}
	}
	if !changed {
		return after
	}
	return encode(fields)
}

// matcher finds a field as encoding/json does: by its exact name, or else
// ignoring case.
func matcher(fields object) func(name string) (string, bool) {
	exact, folded := map[string]bool{}, map[string]string{}
	for name := range fields {
		exact[name], folded[strings.ToLower(name)] = true, name
	}
	return func(name string) (string, bool) {
		if exact[name] {
			return name, true
		}
		match, ok := folded[strings.ToLower(name)]
		return match, ok
	}
}

func mergeList(stored, before, after json.RawMessage, keep func(string) bool) json.RawMessage {
	storedItems, beforeItems, items := decode[[]json.RawMessage](stored), decode[[]json.RawMessage](before), decode[[]json.RawMessage](after)
	changed := false
	for i, origin := range origins(beforeItems, items) {
		if origin < len(storedItems) {
			merged := merge(storedItems[origin], beforeItems[origin], items[i], keep)
			changed = changed || !bytes.Equal(merged, items[i])
			items[i] = merged
		}
	}
	if !changed {
		return after
	}
	return encode(items)
}

// decode returns the zero value for a document of another kind.
func decode[T object | []json.RawMessage](document json.RawMessage) T {
	var value T
	_ = json.Unmarshal(document, &value)
	return value
}

// encode cannot fail, as each part has just been decoded. It leaves <, > and &
// alone, since escapes would count against the limit on the data's size.
func encode[T object | []json.RawMessage](value T) json.RawMessage {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(buffer.Bytes())
}
