package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/store"
)

type statusCommand struct {
	JSON bool `help:"Print JSON."`
}

type status struct {
	Consumers []consumerStatus `json:"consumers"`
}

type consumerStatus struct {
	Name          string `json:"name"`
	Pending       int    `json:"pending"`
	Dead          int    `json:"dead"`
	Unsettled     int    `json:"unsettled"`
	OldestSeconds int    `json:"oldest_seconds"`
}

func (c statusCommand) Run(ctx context.Context, env *program.Env) error {
	if err := env.Connect(ctx); err != nil {
		return err
	}
	backlogs, err := store.New(env.DB, store.Options{}).Backlogs(ctx)
	if err != nil {
		return err
	}
	s := status{Consumers: make([]consumerStatus, len(backlogs))}
	for i, b := range backlogs {
		s.Consumers[i] = consumerStatus{b.Consumer, b.Pending, b.Dead, b.Unsettled, int(b.Oldest.Seconds())}
	}
	if c.JSON {
		return json.NewEncoder(env.Stdout).Encode(s)
	}
	return s.print(env.Stdout)
}

func (s status) print(w io.Writer) error {
	if len(s.Consumers) == 0 {
		_, err := fmt.Fprintln(w, "No consumer is declared here. AMENDS_DATABASE_URL should name a sender's database.")
		return err
	}
	var rows strings.Builder
	rows.WriteString("CONSUMER\tPENDING\tDEAD\tUNSETTLED\tOLDEST\n")
	for _, c := range s.Consumers {
		oldest := "-"
		if c.Pending+c.Dead+c.Unsettled > 0 {
			oldest = (time.Duration(c.OldestSeconds) * time.Second).String()
		}
		fmt.Fprintf(&rows, "%s\t%d\t%d\t%d\t%s\n", program.Printable(c.Name), c.Pending, c.Dead, c.Unsettled, oldest)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, rows.String()); err != nil {
		return err
	}
	return table.Flush()
}
