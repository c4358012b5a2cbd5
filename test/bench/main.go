// Bench measures Amends against its peers on private servers, and audits
// every run. docs/performance.md has the method.
//
// It is a module of its own, so that the peers stay out of the library's go.mod.
// A workload is one file that calls [define], and a contestant one that calls
// [registry.add].
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"github.com/amends/amends/internal/servers"
)

type options struct {
	Workload   []string `short:"w" placeholder:"NAME" help:"Run these workloads, not the usual ones."`
	Contestant []string `short:"c" placeholder:"NAME" help:"Run only these contestants."`
	Long       bool     `help:"Add the long workloads and the extra contestants."`
	Size       int      `short:"n" placeholder:"N" help:"Operations in each run, in place of each workload's own number."`
	Rounds     int      `short:"r" default:"3" help:"Runs of each contestant in each workload."`
	List       bool     `help:"List the workloads and their contestants."`

	Bin        string `placeholder:"DIR" type:"existingdir" help:"Where reserve, sell, worker and payouts are. The default is beside this program."`
	JSON       bool   `help:"Print JSON, with every run's figures."`
	Docs       string `placeholder:"DIR" type:"existingdir" help:"Rewrite the results in DIR/performance.md, and draw DIR/performance.svg."`
	Profile    string `placeholder:"DIR" type:"path" help:"Write a CPU profile of each run into DIR."`
	Statements int    `placeholder:"N" help:"After each run, print the N costliest statements from pg_stat_statements."`

	benchmarks []benchmark
}

// Validate checks the flags, and picks the benchmarks that they ask for.
func (o *options) Validate() (err error) {
	if o.Rounds < 1 || o.Size < 0 || o.Statements < 0 {
		return errors.New("--rounds, --size and --statements must be above zero")
	}
	o.benchmarks, err = pick(o.Workload, o.Contestant, o.Long || o.List)
	return err
}

func main() {
	var o options
	parser := kong.Must(&o, kong.Name("bench"), kong.Description("Measures Amends against its peers, on private servers."))
	if _, err := parser.Parse(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "bench: %v (see --help)\n", err)
		os.Exit(2)
	}
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o *options) run() error {
	if o.List {
		list(os.Stdout, o.benchmarks)
		return nil
	}
	if o.Bin == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		o.Bin = filepath.Dir(self)
	}
	logging.Disable()
	servers.ClearPostgresEnv()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	r, err := runRounds(ctx, o)
	if err != nil {
		return err
	}
	if o.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(r)
	} else {
		_, err = fmt.Print(r.markdown(true))
	}
	if err != nil || o.Docs == "" {
		return err
	}
	return r.publish(o.Docs)
}
