package console

import (
	"net/http"

	"github.com/amends/amends/admin"
)

type overview struct {
	admin.Status
	Pending, Delayed, Dead, Unsettled, Unfinished, Stuck int
	Span                                                 string
	Spans                                                []string
}

// Subject returns the address of what a finding is about, or "".
func (overview) Subject(f admin.Finding) string {
	switch {
	case f.Saga != "" && f.Kind == "stuck":
		return link("/sagas", "name", f.Saga, "status", "stuck")
	case f.Saga != "":
		return link("/sagas", "name", f.Saga)
	case f.Consumer != "":
		states := map[string]string{"dead": "dead", "horizon": "dead", "unsettled": "unsettled", "handler": "unsettled"}
		return link("/messages", "consumer", f.Consumer, "state", states[f.Kind])
	case f.Kind == "job", f.Kind == "schedule":
		return "/jobs"
	}
	return ""
}

// ConsumerState says in a word whether frames can reach a consumer.
func (overview) ConsumerState(c admin.ConsumerStatus) notice {
	switch {
	case c.Paused:
		return notice{"warn", "paused"}
	case c.Subscribed == nil:
		return notice{"", "unknown"}
	case *c.Subscribed:
		return notice{"good", "subscribed"}
	}
	return notice{"bad", "no subscriber"}
}

func (c *Console) overview(w http.ResponseWriter, r *http.Request) (err error) {
	o := overview{Spans: spans}
	if o.Span, _, err = spanOf(r); err != nil {
		return err
	}
	if o.Status, err = c.client.Status(r.Context()); err != nil {
		return err
	}
	for _, consumer := range o.Consumers {
		o.Pending += consumer.Pending
		o.Delayed += consumer.Delayed
		o.Dead += consumer.Dead
		o.Unsettled += consumer.Unsettled
	}
	for _, s := range o.Sagas {
		o.Unfinished += s.Running + s.Compensating + s.Stuck
		o.Stuck += s.Stuck
	}
	return render(w, r, http.StatusOK, page{"overview", "Overview", "overview"}, o)
}

type jobsPage struct {
	Jobs      []job
	Schedules []admin.Schedule
}

type job struct {
	admin.JobStatus
	Purpose, Schedule string
}

var jobPurposes = map[string]string{
	"resend": "Sends unanswered messages again.",
	"purge":  "Deletes what is past its retention.",
}

func (c *Console) jobs(w http.ResponseWriter, r *http.Request) error {
	runs, err := c.client.Jobs(r.Context())
	if err != nil {
		return err
	}
	var shown jobsPage
	if shown.Schedules, err = c.client.Schedules(r.Context()); err != nil {
		return err
	}
	for _, run := range runs {
		shown.Jobs = append(shown.Jobs, job{run, jobPurposes[run.Name], c.schedules[run.Name]})
	}
	return render(w, r, http.StatusOK, page{"jobs", "Jobs", "jobs"}, shown)
}
