// Worker relays and resends the messages of one sending database, and has the
// commands that an operator needs. It knows no business code.
package main

import "github.com/amends/amends/cmd/worker/worker"

func main() { worker.Program().Main() }
