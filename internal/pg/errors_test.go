package pg

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
)

func TestOnlyTheNetworksErrorsAreOutages(t *testing.T) {
	for err, want := range map[error]bool{
		&net.OpError{Op: "read", Err: syscall.ECONNRESET}:                 true,
		&os.PathError{Op: "open", Err: syscall.EACCES}:                    false,
		fmt.Errorf("%w: %w", ErrUnreachable, stateError("55000")):         true,
		fmt.Errorf("a statement of the handler: %w", stateError("55000")): false,
	} {
		if Transient(err) != want {
			t.Errorf("Transient(%v) is not %t", err, want)
		}
	}
}

type stateError string

func (r stateError) Error() string    { return string(r) }
func (r stateError) SQLState() string { return string(r) }
