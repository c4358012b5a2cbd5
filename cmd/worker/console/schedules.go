package console

import (
	"fmt"
	"net/http"

	"github.com/amends/amends/admin"
)

func (c *Console) changeSchedule(w http.ResponseWriter, r *http.Request) error {
	f := fieldsOf(r, "name", "verb", "reason", "back")
	name, verb := f.exact("name"), f.choice("verb", "pause", "resume", "run")
	if f.err != nil {
		return f.err
	}
	by := admin.Signature{Operator: visitorOf(r).operator(), Reason: r.Form.Get("reason")}
	var done, already string
	var schedule admin.Schedule
	var err error
	switch verb {
	case "pause":
		done, already = "Paused", "is paused already"
		schedule, err = c.client.PauseSchedule(r.Context(), name, by)
	case "resume":
		done, already = "Resumed", "is not paused"
		schedule, err = c.client.ResumeSchedule(r.Context(), name, by)
	case "run":
		done = "Sent the message of"
		_, err = c.client.RunSchedule(r.Context(), name, by)
	}
	if err != nil {
		return err
	}
	n := notice{"good", fmt.Sprintf("%s the schedule %s.", done, name)}
	if schedule.Unchanged {
		n = notice{"warn", fmt.Sprintf("Nothing was changed: the schedule %s %s.", name, already)}
	}
	conclude(w, r, n, "/jobs")
	return nil
}

// confirmRun asks first, because a message that is sent cannot be taken back.
func (c *Console) confirmRun(w http.ResponseWriter, r *http.Request) error {
	f := fieldsOf(r, "name")
	name := f.exact("name")
	if f.err != nil {
		return f.err
	}
	ask := confirmation{
		Question: "Run this schedule now?", Consequence: "Its message is sent once, in addition to its ticks.",
		Facts: [][2]string{{"Schedule", name}}, Button: "Run",
		Action: link("/change/schedule", "name", name, "verb", "run"), Back: "/jobs",
	}
	return render(w, r, http.StatusOK, page{"confirm", ask.Question, "jobs"}, ask)
}
