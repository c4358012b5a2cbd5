package jobs_test

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends/jobs"
	"github.com/amends/amends/test/harness"
)

// A service runs the jobs itself, in place of the worker.
func Example() {
	stage := harness.NewStage()
	defer stage.Close()
	ctx, stop := context.WithCancel(context.Background())

	scheduler, err := jobs.New(stage.DB, jobs.Config{Resend: "1s", Purge: "TZ=Europe/Paris 30 3 * * *"})
	if err != nil {
		panic(err)
	}
	stopped := make(chan error)
	go func() { stopped <- scheduler.Run(ctx) }()

	stop()
	fmt.Println(<-stopped)
	// Output: <nil>
}

func ExamplePurge() {
	stage := harness.NewStage(`SELECT amends.publish('Unheard', '{}')`, `UPDATE amends.unrouted SET create_time = now() - interval '2 days'`)
	defer stage.Close()

	purged, err := jobs.Purge(context.Background(), stage.DB, jobs.Config{HistoryRetention: 24 * time.Hour})
	fmt.Println(purged.Unrouted, err)
	// Output: 1 <nil>
}

func ExampleNew_fault() {
	_, err := jobs.New(nil, jobs.Config{Resend: "often"})
	fmt.Println(err)
	_, err = jobs.New(nil, jobs.Config{})
	fmt.Println(err)
	// Output:
	// schedule the resend job: "often" is neither a duration such as 1s nor a cron expression
	// no job is scheduled: set Resend, Purge or both
}
