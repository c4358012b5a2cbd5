package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// margin lines text up with what follows a timestamp.
const margin = "              "

// A style is an ANSI graphics code.
type style string

const (
	plain style = "0"
	bold  style = "1"
	faint style = "2"
	red   style = "31"
	green style = "32"
)

// A narrator prints the story. On a terminal it uses colour and redraws its
// progress line; elsewhere it prints plain lines. It is safe for concurrent use.
type narrator struct {
	terminal, colour bool
	readingTime      time.Duration

	mu           sync.Mutex
	out          io.Writer
	lastProgress time.Time
}

func newNarrator(out *os.File, readingTime time.Duration) *narrator {
	terminal := term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb"
	return &narrator{out: out, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == "", readingTime: readingTime}
}

func (n *narrator) paint(s style, text string) string {
	if !n.colour || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// verbatim prints text as it is, in place of the progress line if there is one.
func (n *narrator) verbatim(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.terminal {
		text = "\r\x1b[K" + text
	}
	fmt.Fprint(n.out, text)
}

func (n *narrator) stamp(text string) string {
	return n.paint(faint, time.Now().Format("15:04:05.000")) + "  " + text
}

func (n *narrator) heading(title string) {
	n.verbatim("\n" + n.paint(bold, title) + "\n\n")
}

// say prints one step, with the time.
func (n *narrator) say(format string, args ...any) { n.sayIn(plain, format, args...) }

func (n *narrator) sayIn(s style, format string, args ...any) {
	n.verbatim(n.stamp(n.paint(s, fmt.Sprintf(format, args...))) + "\n")
}

// show prints lines that belong to the last step.
func (n *narrator) show(lines []string) {
	n.verbatim("\n    " + strings.Join(lines, "\n    ") + "\n\n")
}

// quote prints a frame under the last step, broken between its fields.
func (n *narrator) quote(frame string) {
	const width = 80 - len(margin)
	var line string
	flush := func() {
		n.verbatim(margin + n.paint(faint, line) + "\n")
		line = " "
	}
	for field := range strings.SplitAfterSeq(frame, ",") {
		if len(line)+len(field) > width {
			flush()
		}
		line += field
	}
	flush()
}

// progress shows a line that the next one replaces. Where lines cannot be
// replaced, it prints two a second at most.
func (n *narrator) progress(text string) {
	if n.terminal {
		// With wrapping off, or a narrow window would fill with copies.
		n.verbatim("\x1b[?7l" + n.stamp(text) + "\x1b[?7h")
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.lastProgress) >= 500*time.Millisecond {
		n.lastProgress = time.Now()
		fmt.Fprintln(n.out, n.stamp(text))
	}
}

// pause gives the reader time.
func (n *narrator) pause(ctx context.Context) error { return sleep(ctx, n.readingTime) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
