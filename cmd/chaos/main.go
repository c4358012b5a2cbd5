// Chaos runs two each of reserve, sell and worker under random faults, and
// checks the books for each message. Start it with scripts/chaos.
package main

import (
	"os"

	"github.com/amends/amends/cmd/internal/chaos"
)

func main() { os.Exit(chaos.Main(os.Args[1:])) }
