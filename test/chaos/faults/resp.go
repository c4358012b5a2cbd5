package faults

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A command is what a client asks of Redis: a name and its arguments.
type command []string

// carriesFrame reports whether c publishes a frame, on the channel c[1].
func (c command) carriesFrame() bool {
	return len(c) > 2 && (strings.EqualFold(c[0], "PUBLISH") || strings.EqualFold(c[0], "XADD"))
}

func readCommand(r *bufio.Reader) (c command, err error) {
	words, err := readLength(r, "*")
	if err != nil {
		return nil, err
	}
	for range words {
		size, err := readLength(r, "$")
		if err != nil {
			return nil, err
		}
		word := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(r, word); err != nil {
			return nil, err
		}
		c = append(c, string(word[:size]))
	}
	return c, nil
}

func readLength(r *bufio.Reader, prefix string) (int, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseUint(strings.TrimSpace(strings.TrimPrefix(line, prefix)), 10, 24)
	return int(n), err
}

// write leaves any error for w's Flush to report.
func (c command) write(w *bufio.Writer) {
	fmt.Fprintf(w, "*%d\r\n", len(c))
	for _, word := range c {
		fmt.Fprintf(w, "$%d\r\n%s\r\n", len(word), word)
	}
}
