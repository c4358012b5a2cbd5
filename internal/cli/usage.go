package cli

// A UsageError is a wrong argument that only running the command finds. It ends
// the program with the exit status of wrong use.
type UsageError struct {
	// What names the argument, flag or command at fault.
	What string
	Err  error
}

func (e *UsageError) Error() string { return e.What + ": " + e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }
