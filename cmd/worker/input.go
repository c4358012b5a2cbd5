package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/wire"
)

// A name is a consumer, type or key. It cannot be empty, or an unset shell
// variable would widen a filter to everything.
type name string

func (n *name) Decode(ctx *kong.DecodeContext) error {
	text, err := popText(ctx, "name")
	if err != nil {
		return err
	}
	*n = name(text)
	return wire.CheckName("name", text)
}

// popText returns an argument as it was given. For a string or a TextUnmarshaler, kong
// would replace the bytes that are not UTF-8, which must be refused.
func popText(ctx *kong.DecodeContext, what string) (string, error) {
	token, err := ctx.Scan.PopValue(what)
	return token.String(), err
}

// headers collects a flag of the form NAME=VALUE, which can be repeated.
type headers struct {
	pairs  []string
	byName map[string]string
}

func (h *headers) Decode(ctx *kong.DecodeContext) error {
	pair, err := popText(ctx, "NAME=VALUE")
	if err != nil {
		return err
	}
	h.pairs = append(h.pairs, pair)
	h.byName, err = admin.ParseHeaders(h.pairs...)
	return err
}

func nameStrings(names []name) (texts []string) {
	for _, n := range names {
		texts = append(texts, string(n))
	}
	return texts
}

// choose returns the choice that text spells, in any case.
func choose(text []byte, choices ...string) (string, error) {
	word := strings.ToLower(strings.TrimSpace(string(text)))
	if !slices.Contains(choices, word) {
		return "", fmt.Errorf(`want one of %s, not "%.40s"`, strings.Join(choices, ", "), text)
	}
	return word, nil
}

type state string

func (s *state) UnmarshalText(text []byte) error {
	word, err := choose(text, "pending", "dead", "applied", "rejected", "unsettled")
	*s = state(word)
	return err
}

type filter struct {
	Consumer name    `help:"Only messages for this consumer."`
	State    state   `help:"Only those in this state: pending, dead, applied, rejected, or unsettled for either verdict."`
	Type     name    `help:"Only those of this type."`
	Key      name    `help:"Only those with this key."`
	Header   headers `placeholder:"NAME=VALUE" help:"Only those with this header. It can be repeated."`
}

func (f filter) adminFilter() admin.Filter {
	return admin.Filter{Consumer: string(f.Consumer), State: string(f.State), Type: string(f.Type), Key: string(f.Key), Headers: f.Header.byName}
}

// A limit is how many rows a list may have.
type limit int

const maxLimit = 10000

func (l limit) Validate() error {
	if l < 1 || l > maxLimit {
		return fmt.Errorf("want a number from 1 to %d", maxLimit)
	}
	return nil
}

// A terminal is where an operator answers questions. Its keys are nil if stdin is not a terminal.
type terminal struct {
	keys   io.Reader
	screen io.Writer
}

func openTerminal() terminal {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return terminal{}
	}
	return terminal{os.Stdin, os.Stderr}
}

// confirm returns nil only if the operator agrees to the change.
func (t terminal) confirm(ctx context.Context, changeText string) error {
	if t.keys == nil {
		return &cli.UsageError{What: "--yes", Err: fmt.Errorf("needed to %s, as there is no terminal to ask on", changeText)}
	}
	if _, err := fmt.Fprintf(t.screen, "About to %s. Continue? [y/N] ", changeText); err != nil {
		return err
	}
	// Nothing can interrupt a read of the terminal, so Ctrl-C leaves this goroutine running until the program exits.
	answer := make(chan []byte, 1)
	go func() {
		line, _ := bufio.NewReader(t.keys).ReadSlice('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		if _, err := choose(line, "y", "yes"); err == nil {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}
