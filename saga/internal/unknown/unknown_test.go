package unknown_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/amends/amends/saga/internal/unknown"
)

type line struct {
	ID     int    `json:"id,omitempty"`
	SKU    string `json:"sku,omitempty"`
	Status string `json:"status,omitempty"`
	Count  int    `json:"n,omitempty"`
}

type order struct {
	Note   string          `json:"note,omitempty"`
	Main   line            `json:"main,omitzero"`
	Gift   *line           `json:"gift,omitempty"`
	Lines  []line          `json:"lines,omitempty"`
	ByName map[string]line `json:"by,omitempty"`
}

// UnmarshalJSON also reads the former name of Note.
func (o *order) UnmarshalJSON(data []byte) error {
	type plain order
	both := struct {
		*plain
		Memo string `json:"memo"`
	}{plain: (*plain)(o)}
	err := json.Unmarshal(data, &both)
	if o.Note == "" {
		o.Note = both.Memo
	}
	return err
}

func reencode(document []byte) ([]byte, error) {
	var o order
	if err := json.Unmarshal(document, &o); err != nil {
		return nil, err
	}
	return json.Marshal(o)
}

func TestUnknownFieldsAreKeptAndChangesStand(t *testing.T) {
	const two = `{"lines":[{"sku":"a","n":1,"x":"A"},{"sku":"b","n":2,"x":"B"}]}`
	countUp := func(o *order) {
		for i := range o.Lines {
			o.Lines[i].Count++
		}
	}
	for name, c := range map[string]struct {
		stored string
		change func(*order)
		want   string
	}{
		"top level":     {`{"note":"a","x":{"y":[1]}}`, func(o *order) { o.Note = "b" }, `{"note":"b","x":{"y":[1]}}`},
		"cleared field": {`{"note":"a","x":1}`, func(o *order) { o.Note = "" }, `{"x":1}`},
		"other case":    {`{"NOTE":"a","GIFT":{"x":2},"x":1}`, func(o *order) { o.Note = "" }, `{"gift":{"x":2},"x":1}`},
		"former name":   {`{"memo":"a","x":1}`, func(o *order) { o.Note = "" }, `{"x":1}`},
		"no data yet":   {`null`, func(o *order) { o.Note = "a" }, `{"note":"a"}`},
		"nested":        {`{"gift":{"n":1,"x":1}}`, func(o *order) { o.Gift.Count = 0 }, `{"gift":{"x":1}}`},
		"omitted":       {`{"main":{"x":1}}`, func(o *order) { o.Main.Count = 1 }, `{"main":{"n":1,"x":1}}`},
		"still omitted": {`{"main":{"x":1}}`, func(*order) {}, `{"main":{"x":1}}`},
		"nil pointer":   {`{"gift":{"n":1,"x":1}}`, func(o *order) { o.Gift = nil }, `{}`},
		"deleted key":   {`{"by":{"a":{"x":1},"A":{"x":2}}}`, func(o *order) { delete(o.ByName, "a") }, `{"by":{"A":{"x":2}}}`},
		"emptied list":  {two, func(o *order) { o.Lines = nil }, `{}`},
		"edited":        {two, countUp, `{"lines":[{"sku":"a","n":2,"x":"A"},{"sku":"b","n":3,"x":"B"}]}`},
		"edited and reversed": {
			two, func(o *order) { countUp(o); slices.Reverse(o.Lines) },
			`{"lines":[{"sku":"b","n":3,"x":"B"},{"sku":"a","n":2,"x":"A"}]}`,
		},
		"edited and filtered": {two, func(o *order) { countUp(o); o.Lines = o.Lines[1:] }, `{"lines":[{"sku":"b","n":3,"x":"B"}]}`},
		"removed and appended": {
			two, func(o *order) { o.Lines = append(o.Lines[1:], line{SKU: "c", Count: 1}) },
			`{"lines":[{"sku":"b","n":2,"x":"B"},{"sku":"c","n":1}]}`,
		},
		"replaced": {`{"lines":[{"id":1,"status":"new","x":1}]}`, func(o *order) { o.Lines[0].ID = 2 }, `{"lines":[{"id":2,"status":"new"}]}`},
		"a status moves on": {
			`{"lines":[{"sku":"a","status":"new","x":1},{"sku":"b","status":"paid","x":2}]}`,
			func(o *order) { o.Lines[0].Status, o.Lines[1].Status = "paid", "sent" },
			`{"lines":[{"sku":"a","status":"paid","x":1},{"sku":"b","status":"sent","x":2}]}`,
		},
		"only numbers": {`{"lines":[{"n":1,"x":1},{"n":2,"x":2}]}`, countUp, `{"lines":[{"n":2,"x":1},{"n":3,"x":2}]}`},
		"only numbers, reversed": {
			`{"lines":[{"n":1,"x":1},{"n":2,"x":2}]}`, func(o *order) { slices.Reverse(o.Lines) }, `{"lines":[{"n":2,"x":2},{"n":1,"x":1}]}`,
		},
		"equal elements": {
			`{"lines":[{"n":1,"x":1},{"n":1,"x":2}]}`, func(o *order) { o.Lines[0].Count = 5 }, `{"lines":[{"n":5,"x":1},{"n":1,"x":2}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var o order
			if err := json.Unmarshal([]byte(c.stored), &o); err != nil {
				t.Fatal(err)
			}
			before, _ := json.Marshal(o)
			c.change(&o)
			after, _ := json.Marshal(o)

			kept := unknown.Keep([]byte(c.stored), before, after, reencode)

			var got, want any
			_ = json.Unmarshal(kept, &got)
			_ = json.Unmarshal([]byte(c.want), &want)
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got  %s\nwant %s", kept, c.want)
			}
		})
	}
}

func TestAnUnknownValueIsKeptExactly(t *testing.T) {
	const stored = `{"x":[12345678901234567890123,1.10,"<\u0000>"]}`
	if kept := unknown.Keep([]byte(stored), []byte(`{}`), []byte(`{}`), reencode); string(kept) != stored {
		t.Errorf("got %s", kept)
	}
}
