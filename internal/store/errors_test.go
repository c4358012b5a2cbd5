package store

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
)

func TestOnlyTheNetworksErrorsAreOutages(t *testing.T) {
	for err, want := range map[error]bool{
		&net.OpError{Op: "read", Err: syscall.ECONNRESET}:                   true,
		&os.PathError{Op: "open", Err: syscall.EACCES}:                      false,
		fmt.Errorf("%w: %w", ErrUnreachable, refusedLogin("55000")):         true,
		fmt.Errorf("a statement of the handler: %w", refusedLogin("55000")): false,
	} {
		if Transient(err) != want {
			t.Errorf("Transient(%v) is not %t", err, want)
		}
	}
}

type refusedLogin string

func (r refusedLogin) Error() string    { return string(r) }
func (r refusedLogin) SQLState() string { return string(r) }
