//go:build !linux

package servers

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
)

// children lists the processes whose parent is pid, of which there must be some.
func children(pid int) ([]int, error) {
	out, err := exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output()
	if err != nil {
		return nil, fmt.Errorf("pgrep: %w", err)
	}
	var found []int
	for field := range strings.FieldsSeq(string(out)) {
		child, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("pgrep: %w", err)
		}
		found = append(found, child)
	}
	return found, nil
}
