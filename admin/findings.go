package admin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/message"
)

// How long each thing may last before it is a finding. docs/operations.md has them too.
const (
	// stallAfter outlasts a restart, and a few resends.
	stallAfter = 15 * time.Second
	// resendOverdueAfter allows for a job that crontab runs each minute.
	resendOverdueAfter = 90 * time.Second
	behindAfter        = 5 * time.Minute
	longTransaction    = 5 * time.Minute
)

// A diagnosis collects findings about one subject after another.
type diagnosis struct {
	*facts
	subject         Finding
	urgent, notable []Finding
}

// find adds a finding about the current subject.
func (d *diagnosis) find(kind string, needsPerson bool, command, format string, args ...any) {
	if d.writeProblem != nil && followsFromWriteProblem[kind] {
		return
	}
	f := d.subject
	f.Kind, f.NeedsPerson, f.Command, f.Text = kind, needsPerson, command, fmt.Sprintf(format, args...)
	if needsPerson {
		d.urgent = append(d.urgent, f)
	} else {
		d.notable = append(d.notable, f)
	}
}

func (f *facts) diagnose(s Status) []Finding {
	d := diagnosis{facts: f}
	d.database()
	d.servers()
	d.ownIdentity()
	for i, c := range s.Consumers {
		d.subject = Finding{Consumer: c.Name}
		d.delivery(c, f.backlogs[i])
		d.failures(c, f.backlogs[i])
		d.settling(c, f.backlogs[i])
		d.inboxGrowth(c, f.backlogs[i])
	}
	for _, saga := range s.Sagas {
		d.subject = Finding{Saga: saga.Name}
		d.saga(saga)
	}
	d.subject = Finding{}
	d.applications()
	for _, h := range s.AppliedHandlers {
		d.appliedHandler(h)
	}
	for _, schedule := range s.Schedules {
		d.schedule(schedule)
	}
	for _, job := range s.Jobs {
		d.job(job)
	}
	d.missingRetentions()
	for _, u := range s.Unrouted {
		d.find("unrouted", false, "worker consumers route CONSUMER "+shellWord(u.Type),
			"%s of type %s went to nobody. Route the type, and add --since to deliver them too.", humanize.Plural(u.Count, "event"), u.Type)
	}
	return orEmpty(append(d.urgent, d.notable...))
}

func (d *diagnosis) servers() {
	const ping = `redis-cli -u "$AMENDS_REDIS_URL" `
	switch {
	case redis.IsPermissionError(d.redisErr):
		d.find("redis", false, ping+"ACL WHOAMI", "Who is subscribed is unknown: %v. Grant that to this Redis user.", d.redisErr)
	case d.redisErr != nil:
		d.find("redis", true, ping+"PING", "Redis does not answer: %v. Nothing is lost meanwhile. Bring it back, and check it.", d.redisErr)
	}
	for _, h := range d.vacuumHolds {
		d.vacuumHold(h)
	}
	for _, h := range d.transactions {
		d.find("vacuum", true, fmt.Sprintf(`psql "$AMENDS_DATABASE_URL" -c 'SELECT pg_terminate_backend(%d)'`, h.PID),
			"A transaction (pid %d, %s on database %s, %s) has been open for %s. It holds vacuum back, so the outbox slows. If it is not needed, end it.",
			h.PID, quote(h.Application), h.Database, h.State, humanize.Span(h.Age))
	}
}

// delivery finds why a consumer's pending messages do not leave.
func (d *diagnosis) delivery(c ConsumerStatus, b adminsql.Backlog) {
	list := messages("list", c, "pending")
	if !slices.ContainsFunc(d.declared, func(known outboxsql.Consumer) bool { return known.Name == c.Name }) {
		d.find("undeclared", true, "worker consumers add "+shellWord(c.Name), "%s has messages, but is not declared. Declare it.", c.Name)
		return
	}
	if c.Paused {
		d.find("paused", false, "worker consumers resume "+shellWord(c.Name), "%s is paused, with %s pending. When it is ready, resume it.", c.Name, humanize.Plural(c.Pending, "message"))
		return
	}
	// These are the true cause of any silence, and have findings of their own.
	if d.identity.Moved || d.otherDatabase(c.Name) {
		return
	}
	types, silence := d.silence(c.Name)
	unsent := b.Unsent > stallAfter && d.now.Sub(b.LastSend.Time) > stallAfter && d.now.Sub(c.LastReply) > stallAfter
	switch {
	case c.Subscribed != nil && !*c.Subscribed && c.Pending > 0:
		d.find("unsubscribed", len(types) > 0 || unsent, list,
			"Nobody is subscribed as %s, which has %s pending. Start it on this Redis and namespace, then check that the messages settle.", c.Name, humanize.Plural(c.Pending, "message"))
	case len(types) > 0:
		d.find("silent", true, list,
			"%s has answered no %s for %s. Check that it runs, reaches its database and has a handler, then check that the messages settle.", c.Name, strings.Join(types, " or "), humanize.Span(silence))
	case b.Unsent > behindAfter && !unsent:
		d.find("behind", c.EmptySeconds == nil, "worker status --watch",
			"%s is %s behind: %g messages settle a second, and %g arrive. Give it more replicas or faster handlers, then watch the status.", c.Name, humanize.Span(b.Unsent), c.DrainRate, c.ArrivalRate)
	}
	isLocal := func(known outboxsql.Consumer) bool { return known.Name == c.Name && known.Mode == message.Local }
	switch {
	case unsent && slices.ContainsFunc(d.declared, isLocal):
		d.find("relay", true, list,
			"A message for %s has been due for %s. It goes without Redis, so only that service can take it. Check that the service runs and has a handler "+
				"for the type. If the service now uses Redis, restart it.", c.Name, humanize.Span(b.Unsent))
	case unsent && d.redisErr == nil:
		d.find("relay", true, "worker run", "A message for %s has been due for %s, and no relay is sending. Start one.", c.Name, humanize.Span(b.Unsent))
	}
}

// silence returns the types that a consumer has stopped answering, and the longest wait.
func (f *facts) silence(consumer string) (types []string, longest time.Duration) {
	for _, p := range f.flows {
		wait := f.now.Sub(p.SilentSince)
		if p.Consumer == consumer && !p.SilentSince.IsZero() && wait > stallAfter {
			types = append(types, p.Type)
			longest = max(longest, wait)
		}
	}
	return types, longest
}

func (d *diagnosis) failures(c ConsumerStatus, b adminsql.Backlog) {
	var cause string
	if len(c.Errors) > 0 {
		cause = fmt.Sprintf(" Its commonest error is %s.", quote(c.Errors[0].Error))
	}
	if b.BelowHorizon.Valid {
		d.find("horizon", true, fmt.Sprintf("worker messages resolve %s --consumer %s --verdict VERDICT", b.BelowHorizon.UUID, shellWord(c.Name)),
			"%s has dead messages from before its purge horizon, which no retry can decide. Find out from its own tables what became of each, and record that.", c.Name)
	}
	if c.Dead > 0 {
		d.find("dead", true, messages("retry", c, "dead"), "%s has %s.%s Fix the cause, then retry.", c.Name, humanize.Plural(c.Dead, "dead message"), cause)
	} else if b.Failing > 0 {
		d.find("failing", false, messages("retry", c, "pending"),
			"%s has failed %s, which will be tried again.%s Once the cause is fixed, you can skip the wait.", c.Name, humanize.Plural(b.Failing, "message"), cause)
	}
	for _, k := range c.Keys {
		if k.HeadState == "dead" {
			d.find("key", true, fmt.Sprintf("worker messages retry %s --consumer %s", k.Head, shellWord(c.Name)),
				"The key %s of %s holds up %s%s behind a dead one. Revoke that, or retry it.", quote(k.Key), c.Name, humanize.About(k.Estimated), humanize.Plural(k.Waiting, "message"))
		}
	}
}

func (d *diagnosis) settling(c ConsumerStatus, b adminsql.Backlog) {
	var missing int
	for _, m := range d.missingHandlers {
		if m.Consumer == c.Name {
			missing += m.Waiting
			d.find("unsettled", true, messages("list", c, "rejected")+" --type "+shellWord(m.Type),
				"The running service has no OnRejected handler for %s, which %s from %s must wait for. Deploy one. Only if nothing needs to be undone, list and dismiss them.",
				m.Type, humanize.Plural(m.Waiting, "rejection"), c.Name)
		}
	}
	switch {
	case b.FailingHandlers > 0:
		d.find("handler", true, messages("retry", c, "unsettled"),
			"The sender's handler fails on %s from %s. Fix it, then retry.", humanize.Plural(b.FailingHandlers, "verdict"), c.Name)
	case b.Unhandled > stallAfter && missing == 0:
		d.find("unsettled", true, messages("list", c, "unsettled"),
			"%s has %s, waiting up to %s for a process that has the handler. Start the service that sent them, or add the handler to it, then check that they settle.",
			c.Name, humanize.Plural(c.Unsettled, "unsettled verdict"), humanize.Span(b.Unhandled))
	}
}

// inboxGrowth finds a message that is so old that it keeps the consumer's inbox from being
// purged. The consumer's retention is not known here, so this database's stands in for it.
func (d *diagnosis) inboxGrowth(c ConsumerStatus, b adminsql.Backlog) {
	retention, stored := d.retentions[jobsql.InboxRetention]
	age := d.now.Sub(b.OldestTime.Time)
	if m := c.OldestMessage; m != nil && stored && age > max(retention, behindAfter) {
		d.find("growth", false, "worker messages show "+m.ID.String(),
			"%s's purge horizon cannot pass message %s (%s, %s), which is %s old, so its inbox grows. See what the message waits for.",
			c.Name, m.ID, m.Type, m.State, humanize.Span(age))
	}
}

func messages(verb string, c ConsumerStatus, state string) string {
	return fmt.Sprintf("worker messages %s --consumer %s --state %s", verb, shellWord(c.Name), state)
}

func (d *diagnosis) saga(s SagaStatus) {
	list := "worker sagas list --name " + shellWord(s.Name)
	if s.Stuck > 0 {
		d.find("stuck", true, list+" --status stuck", "Version %d of saga %s has %s. See why, then retry or skip each.", s.Version, s.Name, humanize.Plural(s.Stuck, "stuck instance"))
	}
	if unfinished := s.Running + s.Compensating + s.Stuck; unfinished > 0 && !s.Served {
		d.find("unserved", true, list, "No process has run version %d of saga %s for %s, and it has %s. Start one that registers that version, then check that they continue.",
			s.Version, s.Name, humanize.Span(d.now.Sub(s.LastServed)), humanize.Plural(unfinished, "unfinished instance"))
	}
}

var plainWord = regexp.MustCompile(`^[\w@+:,./-]+$`)

// shellWord quotes a user's text, so that a suggested command is safe to paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
