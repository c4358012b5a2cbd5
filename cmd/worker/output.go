package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/escape"
)

// output is the flag of every command that prints.
type output struct {
	JSON bool `help:"Print JSON."`
}

// print writes value as JSON, or else what describe says of it.
func (o output) print(env *cli.Env, value any, describe func(*page)) error {
	if o.JSON {
		return json.NewEncoder(escape.JSON(env.Stdout)).Encode(value)
	}
	var p page
	describe(&p)
	aligned := tabwriter.NewWriter(env.Stdout, 0, 0, 2, ' ', 0)
	if _, err := p.text.WriteTo(aligned); err != nil {
		return err
	}
	return aligned.Flush()
}

// A page is text for people. Whatever is put on it is made printable.
type page struct{ text bytes.Buffer }

// row adds a line whose cells align with those of the lines next to it.
func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = escape.Line(fmt.Sprint(cell))
		if texts[i] == "" {
			texts[i] = "-"
		}
	}
	p.text.WriteString(strings.Join(texts, "\t") + "\n")
}

// table adds a paragraph with a row for each item, unless there are none.
func table[T any](p *page, items []T, row func(T), headings ...any) {
	if len(items) == 0 {
		return
	}
	p.paragraph()
	p.row(headings...)
	for _, item := range items {
		row(item)
	}
}

// field adds a labelled value, unless it is empty.
func (p *page) field(label, value string) {
	if value != "" {
		p.row(label+":", value)
	}
}

func (p *page) say(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// paragraph sets what follows apart from what is there.
func (p *page) paragraph() {
	if p.text.Len() > 0 {
		p.text.WriteByte('\n')
	}
}

const nothingChanged = "Nothing was changed."

// paging is the flags of every list.
type paging struct {
	Limit limit  `default:"100" help:"List at most this many."`
	After string `placeholder:"NEXT" help:"Continue where an earlier list stopped."`
}

// A continuation says whether the limit cut a list short, and where it goes on.
type continuation struct {
	More bool   `json:"more"`
	Next string `json:"next,omitempty"`
}

func (p *page) more(c continuation) {
	if c.More {
		p.say("There are more: add --after '%s'", c.Next)
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// brief cuts text to fit a table's cell.
func brief(text string) string {
	const width = 60
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}
