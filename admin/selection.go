package admin

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sort"
)

// A Selection is the exact set of messages that a [Plan] has counted. Its text lets
// one process ask an operator, and another make the change.
type Selection struct {
	// runs are in order, and do not overlap.
	runs []rowRun
}

// A rowRun is the consecutive row ids from first to last.
type rowRun struct{ first, last int64 }

func newSelection(rows []int64) (s Selection) {
	slices.Sort(rows)
	for _, row := range rows {
		if n := len(s.runs); n > 0 && row-1 <= s.runs[n-1].last {
			s.runs[n-1].last = row
		} else {
			s.runs = append(s.runs, rowRun{row, row})
		}
	}
	return s
}

func (s Selection) has(row int64) bool {
	i := sort.Search(len(s.runs), func(i int) bool { return s.runs[i].last >= row })
	return i < len(s.runs) && s.runs[i].first <= row
}

func (s Selection) size() (n int) {
	for _, run := range s.runs {
		n += int(run.last-run.first) + 1
	}
	return n
}

// String returns text for [ParseSelection], which is safe in a URL.
func (s Selection) String() string {
	var data []byte
	var previous int64
	for _, run := range s.runs {
		data = binary.AppendVarint(data, run.first-previous)
		data = binary.AppendVarint(data, run.last-run.first)
		previous = run.last
	}
	return base64.RawURLEncoding.EncodeToString(data)
}

// ParseSelection reads what [Selection.String] has returned.
func ParseSelection(text string) (s Selection, err error) {
	invalid := errors.New("it is not a selection of messages")
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return Selection{}, invalid
	}
	for previous := int64(0); len(data) > 0; {
		gap, n := binary.Varint(data)
		if n <= 0 {
			return Selection{}, invalid
		}
		length, m := binary.Varint(data[n:])
		run := rowRun{previous + gap, previous + gap + length}
		if m <= 0 || length > math.MaxInt32 || run.last < run.first || len(s.runs) > 0 && run.first <= previous {
			return Selection{}, invalid
		}
		s.runs, previous, data = append(s.runs, run), run.last, data[n+m:]
	}
	return s, nil
}
