package core

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// merge applies the changes that a call made to base onto current, which other branches have
// changed since the call began. It reports false if both changed the same value, even in the
// same way: two increments of a counter look like that.
func merge(base, current, changed json.RawMessage) (json.RawMessage, bool) {
	switch {
	case bytes.Equal(base, current):
		return changed, true
	case bytes.Equal(base, changed):
		return current, true
	case bytes.HasPrefix(current, []byte("{")) && bytes.HasPrefix(changed, []byte("{")):
		return mergeAs(base, current, changed, mergeObjects)
	case bytes.HasPrefix(current, []byte("[")) && bytes.HasPrefix(changed, []byte("[")):
		return mergeAs(base, current, changed, mergeLists)
	}
	return nil, false
}

func mergeAs[T any](base, current, changed json.RawMessage, combine func(base, current, changed T) (T, bool)) (json.RawMessage, bool) {
	var decoded [3]T
	for i, document := range []json.RawMessage{base, current, changed} {
		if len(document) > 0 && json.Unmarshal(document, &decoded[i]) != nil {
			return nil, false
		}
	}
	combined, ok := combine(decoded[0], decoded[1], decoded[2])
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if !ok || encoder.Encode(combined) != nil {
		return nil, false
	}
	return bytes.TrimSpace(out.Bytes()), true
}

func mergeObjects(base, current, changed map[string]json.RawMessage) (map[string]json.RawMessage, bool) {
	touched := maps.Clone(changed)
	maps.Copy(touched, base)
	for name := range touched {
		value, ok := merge(base[name], current[name], changed[name])
		if !ok {
			return nil, false
		}
		current[name] = value
		if value == nil {
			delete(current, name)
		}
	}
	return current, true
}

// mergeLists merges elements by position, and keeps what either side appended.
func mergeLists(base, current, changed []json.RawMessage) ([]json.RawMessage, bool) {
	// A list that grew may have had an element inserted, which shifts the positions.
	aligned := func(list []json.RawMessage) bool {
		return len(list) == len(base) ||
			len(list) > len(base) && slices.EqualFunc(base, list[:len(base)], func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
	}
	if !aligned(current) || !aligned(changed) {
		return nil, false
	}
	for i := range base {
		var ok bool
		if current[i], ok = merge(base[i], current[i], changed[i]); !ok {
			return nil, false
		}
	}
	return append(current, changed[len(base):]...), true
}
