package cli

import "github.com/amends/amends/admin"

// A UsageError is a wrong argument that only running the command finds. It ends
// the program with the exit status of wrong use.
type UsageError = admin.UsageError
