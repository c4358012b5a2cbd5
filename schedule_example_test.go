package amends_test

import (
	"context"
	"fmt"
	"log"

	"github.com/amends/amends"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

var BuildReport = message.Define[string, message.None]("BuildReport")

func ExampleClient_Schedule() {
	ctx, stage := context.Background(), harness.NewStage()
	defer stage.Close()
	client := reportsClient(stage)

	err := client.Schedule(ctx, amends.Schedule{
		Name: "nightly-report", Cron: "TZ=Europe/Paris 0 3 * * *",
		Consumer: "reports", Message: BuildReport.New("sales"),
	})
	if err != nil {
		log.Print(err)
		return
	}

	fmt.Println(harness.Value[string](stage, stage.DB, `SELECT (next_time AT TIME ZONE 'Europe/Paris')::time::text FROM amends.schedules`))
	// Output: 03:00:00
}

func reportsClient(stage *harness.Stage) *amends.Client {
	client, err := amends.New(stage.DB, amends.Config{Name: "reports"})
	harness.Must(stage, err)
	return client
}
