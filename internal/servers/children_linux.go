package servers

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
)

// children lists the processes whose parent is pid. It reads /proc, since small
// containers have no pgrep.
func children(pid int) ([]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	parent := []byte("\nPPid:\t" + strconv.Itoa(pid) + "\n")
	var found []int
	for _, entry := range entries {
		child, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A process that has just exited cannot be read, and does not matter.
		status, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "status"))
		if bytes.Contains(status, parent) {
			found = append(found, child)
		}
	}
	return found, nil
}
