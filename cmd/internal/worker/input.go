package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/term"

	"github.com/amends/amends/cmd/internal/settings"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/wire"
)

// misuse marks a wrong argument that only running the command finds, so that the
// exit status is still that of wrong use.
func misuse(what string, err error) error { return &settings.Error{Name: what, Err: err} }

// A name is a consumer, type or key. It cannot be empty, or an unset shell
// variable would widen a filter to everything.
type name string

func (n *name) UnmarshalText(text []byte) error {
	*n = name(text)
	return wire.CheckName("name", string(text))
}

// choose returns the choice that text spells, in any case.
func choose(text []byte, choices ...string) (string, error) {
	word := strings.ToLower(strings.TrimSpace(string(text)))
	if !slices.Contains(choices, word) {
		return "", fmt.Errorf("want one of %s, not %.40q", strings.Join(choices, ", "), text)
	}
	return word, nil
}

type state string

func (s *state) UnmarshalText(text []byte) error {
	word, err := choose(text, "pending", "dead", "applied", "rejected", "unsettled")
	*s = state(word)
	return err
}

// A handle is a message's id, or the integer id of its row.
type handle struct{ store.Handle }

func (h *handle) UnmarshalText(text []byte) (err error) {
	word := strings.TrimSpace(string(text))
	if h.ID, err = uuid.Parse(word); err == nil {
		return nil
	}
	if h.Row, err = strconv.ParseInt(word, 10, 64); err != nil || h.Row < 1 {
		return fmt.Errorf("want a message's UUID or its row's integer id, not %.60q", text)
	}
	return nil
}

func (h handle) String() string {
	if h.Row != 0 {
		return strconv.FormatInt(h.Row, 10)
	}
	return h.ID.String()
}

// find returns the rows that h names, of one consumer if that is not empty.
func (h handle) find(ctx context.Context, tx *store.Tx, consumer name) ([]store.Message, error) {
	found, err := tx.Find(ctx, h.Handle)
	if err != nil {
		return nil, fmt.Errorf("message %s: %w", h, err)
	}
	found = slices.DeleteFunc(found, func(m store.Message) bool { return consumer != "" && m.Consumer != string(consumer) })
	if len(found) == 0 {
		return nil, fmt.Errorf("message %s is not for consumer %q", h, consumer)
	}
	return found, nil
}

type filter struct {
	Consumer name  `help:"Only messages for this consumer."`
	State    state `help:"Only those in this state: pending, dead, applied, rejected, or unsettled for either verdict."`
	Type     name  `help:"Only those of this type."`
	Key      name  `help:"Only those with this key."`
}

func (f filter) stored() store.Filter {
	return store.Filter{Consumer: string(f.Consumer), State: string(f.State), Type: string(f.Type), Key: string(f.Key)}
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

// A terminal is where an operator answers questions. With no keys, nobody is there.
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

// confirm returns nil only if the operator agrees to the deed.
func (t terminal) confirm(ctx context.Context, deed string) error {
	if t.keys == nil {
		return misuse("--yes", fmt.Errorf("needed to %s, as there is no terminal to ask on", deed))
	}
	if _, err := fmt.Fprintf(t.screen, "About to %s. Go on? [y/N] ", deed); err != nil {
		return err
	}
	// Nothing can interrupt a read of the terminal, so Ctrl-C leaves this behind.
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
