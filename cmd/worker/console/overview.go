package console

import (
	"net/http"
	"slices"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/pg"
)

type overview struct {
	admin.Status
	Pending, Dead, Unsettled, Unfinished, Stuck int
	Span                                        string
	Spans                                       []string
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
	case f.Kind == "job":
		return "/jobs"
	}
	return ""
}

// Standing says in a word whether frames can reach a consumer.
func (overview) Standing(c admin.ConsumerStatus) notice {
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
	if o.Status, err = c.desk.Status(r.Context()); err != nil {
		return err
	}
	for _, consumer := range o.Consumers {
		o.Pending, o.Dead, o.Unsettled = o.Pending+consumer.Pending, o.Dead+consumer.Dead, o.Unsettled+consumer.Unsettled
	}
	for _, s := range o.Sagas {
		o.Unfinished, o.Stuck = o.Unfinished+s.Running+s.Compensating+s.Stuck, o.Stuck+s.Stuck
	}
	return render(w, r, http.StatusOK, page{"overview", "Overview", "overview"}, o)
}

type job struct {
	adminsql.Run
	Purpose, Schedule string
}

func (c *Console) jobs(w http.ResponseWriter, r *http.Request) error {
	runs, err := pg.Get(r.Context(), c.db, func(tx *pg.Tx) ([]adminsql.Run, error) { return adminsql.Runs(r.Context(), tx) })
	if err != nil {
		return err
	}
	jobs := []job{
		{adminsql.Run{Job: jobsql.ResendJob}, "Has unanswered messages sent again.", c.schedules[jobsql.ResendJob]},
		{adminsql.Run{Job: jobsql.PurgeJob}, "Deletes what is past its retention.", c.schedules[jobsql.PurgeJob]},
	}
	for _, run := range runs {
		if i := slices.IndexFunc(jobs, func(j job) bool { return j.Job == run.Job }); i >= 0 {
			jobs[i].Run = run
		} else {
			jobs = append(jobs, job{Run: run})
		}
	}
	return render(w, r, http.StatusOK, page{"jobs", "Jobs", "jobs"}, jobs)
}

const shownActions = 200

func (c *Console) actions(w http.ResponseWriter, r *http.Request) error {
	records, err := pg.Get(r.Context(), c.db, func(tx *pg.Tx) ([]adminsql.Record, error) {
		return adminsql.Records(r.Context(), tx, shownActions)
	})
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, page{"actions", "Actions", "actions"}, records)
}
