package core

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

var update = flag.Bool("update", false, "rewrite the scripts' expected lines")

// TestScripts plays each file of testdata. A file is a definition, then inputs
// that start with ">", each followed by the lines that it must give:
//
//	step NAME KIND [undo=KIND] [timeout=D] [pivot]    its command or event is NAME
//	group NAME, then branch NAME KIND ... [limit=N]   with a limit it has a list
//	state NAME STATUS [KIND:NAME>STATE]...
//	strict, deadline D
//
//	> start | +DURATION | crash | cancel | retry [TASK] | skip TASK
//	> event NAME | applied NAME | rejected NAME | dead NAME
//	> done [send=TYPE] [revoke=TYPE] [TIMER=D] [count=N]... | fail | reject | unreadable
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no scripts", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := (&player{t: t, def: Definition{Retry: Retry{Attempts: 2}}, now: start}).play(string(want))
			if *update {
				err = os.WriteFile(path, []byte(got), 0o644)
			} else if got != string(want) {
				err = fmt.Errorf("it went like this:\n%s", got)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type player struct {
	t        *testing.T
	def      Definition
	now      time.Time
	instance Instance
	job      *Job
	sent     map[string]uuid.UUID
	mailed   int64
}

func (p *player) play(script string) string {
	p.sent = map[string]uuid.UUID{}
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case words[0] == ">":
			for _, said := range p.feed(p.input(words[1], words[2:])) {
				fmt.Fprintf(&out, "  %s\n", said)
			}
		default:
			p.define(words[0], words[1:])
		}
	}
	return out.String()
}

func (p *player) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		p.t.Fatal(err)
	}
	return d
}

func (p *player) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

func (p *player) define(what string, args []string) {
	switch what {
	case "strict":
		p.def.Strict = true
	case "deadline":
		p.def.Deadline = p.duration(args[0])
	case "group":
		plan := func(context.Context, Env) (Output, error) { return Output{}, nil }
		p.def.Steps = append(p.def.Steps, Step{Name: args[0], Plan: plan})
	case "step", "branch":
		step := Step{Name: args[0], Do: Action{Kind: Kind(args[1]), Type: args[0]}, Pivot: slices.Contains(args, "pivot")}
		for _, arg := range args[2:] {
			switch name, value, _ := strings.Cut(arg, "="); name {
			case "undo":
				step.Undo = Action{Kind: Kind(value), Type: "un" + step.Name}
			case "limit":
				step.Each, step.Limit = true, p.number(value)
			case "timeout":
				step.Timeout = p.duration(value)
			}
		}
		if what == "branch" {
			group := &p.def.Steps[len(p.def.Steps)-1]
			group.Parallel = append(group.Parallel, step)
			return
		}
		p.def.Steps = append(p.def.Steps, step)
	case "state":
		state := State{Name: args[0], Status: Status(args[1])}
		for _, arg := range args[2:] {
			trigger, to, _ := strings.Cut(arg, ">")
			kind, name, _ := strings.Cut(trigger, ":")
			state.Transitions = append(state.Transitions, Transition{Trigger: Trigger{TriggerKind(kind), name}, After: time.Minute, To: strings.Fields(to)})
		}
		p.def.States = append(p.def.States, state)
	default:
		p.t.Fatalf("unknown line %q", what)
	}
}

func (p *player) input(verb string, args []string) *Result {
	outcomes := map[string]Outcome{"done": Done, "fail": Failed, "reject": Rejected, "unreadable": Unreadable}
	switch outcome, ends := outcomes[verb]; {
	case ends && outcome == Done:
		return p.done(args)
	case ends:
		return &Result{Job: p.job, Outcome: outcome, Error: "oops"}
	case verb[0] == '+':
		p.now = p.now.Add(p.duration(verb))
	case verb != "start" && verb != "crash":
		p.mailed++
		m := Mail{ID: p.mailed, Time: p.now, Trigger: Trigger{TriggerKind(verb), strings.Join(args, " ")}}
		if m.Message = p.sent[m.Name]; m.Kind == OnRejected || m.Kind == OnDead {
			m.Reason = "oops"
		}
		p.instance.Mail = append(p.instance.Mail, m)
	}
	return nil
}

func (p *player) done(args []string) *Result {
	r := &Result{Job: p.job, Output: Output{Timers: map[string]time.Time{}}}
	switch trigger := p.job.Task.Trigger; {
	case p.job.Kind == Remote && p.job.Mail.ID == 0:
		args = []string{"send=" + strings.Replace(p.job.Task.Name, undoPrefix, "un", 1)}
	case trigger.Kind == OnStart:
		r.State = p.def.States[0].Name
	case trigger.Kind != "":
		if t := p.def.state(p.instance.State).transition(trigger); t != nil {
			r.State = strings.Join(t.To, "")
		}
	}
	for _, arg := range args {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "send":
			p.sent[value] = uuid.New()
			r.Sends = append(r.Sends, Send{ID: p.sent[value], Consumer: "peer", Message: message.Message{Type: value}})
		case "count":
			r.Counts = append(r.Counts, p.number(value))
		case "revoke":
			r.Revokes = append(r.Revokes, value)
		default:
			r.Timers[name] = p.now.Add(p.duration(value))
		}
	}
	return r
}

// feed also checks that the core is pure, and that its progress survives storing.
func (p *player) feed(done *Result) (said []string) {
	was, in := p.instance, Input{Now: p.now, Done: done}
	before := was.clone()
	next, effects := p.def.Next(was, in)
	if again, _ := p.def.Next(was, in); !reflect.DeepEqual(was, before) || !reflect.DeepEqual(next, again) {
		p.t.Fatal("Next is not pure")
	}
	stored, err := json.Marshal(next.Progress)
	if next.Progress = (Progress{}); err != nil || json.Unmarshal(stored, &next.Progress) != nil {
		p.t.Fatalf("cannot store %s: %v", stored, err)
	}
	p.instance, p.job = next, effects.Job

	for _, entry := range effects.History {
		said = append(said, entry.String())
	}
	switch {
	case p.job != nil:
		return append(said, fmt.Sprintf("[%s, run %s]", next.Status, p.job.Task.Name))
	case !effects.Due.IsZero():
		return append(said, fmt.Sprintf("[%s, due in %s]", next.Status, effects.Due.Sub(p.now)))
	}
	return append(said, fmt.Sprintf("[%s]", next.Status))
}
