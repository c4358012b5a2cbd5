// Demo runs reserve, sell and worker on private servers, breaks things while
// orders flow, and checks the books. Start it with scripts/demo.
package main

import (
	"os"

	"github.com/amends/amends/cmd/internal/demo"
)

func main() { os.Exit(demo.Main(os.Args[1:])) }
