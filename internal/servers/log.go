package servers

import (
	"strings"
	"sync"
)

// logLimit is how much of a process's latest output is sure to be kept.
const logLimit = 4 << 20

// A logBuffer holds the output of a process while others read it.
type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, p...)
	if len(b.text) > 2*logLimit {
		b.text = append(b.text[:0], b.text[len(b.text)-logLimit:]...)
	}
	return len(p), nil
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}

// tail returns the last few lines, for an error.
func (b *logBuffer) tail() string {
	lines := strings.Split(strings.TrimSpace(b.String()), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
