package core

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// defaultLimit and maxLimit are for the elements of one step that run together.
const defaultLimit, maxLimit = 16, 1000

// A Fan is the progress of one branch of a planned step, over all of its elements. A branch
// that has no list has one element.
type Fan struct {
	Step  string `json:"step"`
	Count int    `json:"count"`
	// Begun counts the elements that have begun, in order. Compensation counts it down again.
	Begun int `json:"begun,omitempty"`
	// NoEffect lists the elements that ended with nothing to compensate.
	NoEffect []int `json:"no_effect,omitempty"`
}

// Branches returns the steps that do a step's work: those of a group, or else the step itself.
func (s *Step) Branches() []Step {
	if len(s.Parallel) > 0 {
		return s.Parallel
	}
	return []Step{*s}
}

// Branches returns every step that has an action.
func (d *Definition) Branches() (branches []Step) {
	for i := range d.Steps {
		branches = append(branches, d.Steps[i].Branches()...)
	}
	return branches
}

// FansOut reports whether the saga has a group or a step with a list.
func (d *Definition) FansOut() bool {
	return slices.ContainsFunc(d.Steps, func(s Step) bool { return s.Each || len(s.Parallel) > 0 })
}

// WithoutElement returns the name of an element's task without its index: "seat" for "seat[2]".
// It returns any other name as it is.
func WithoutElement(task string) string {
	open := strings.LastIndexByte(task, '[')
	if index, closed := strings.CutSuffix(task[open+1:], "]"); open > 0 && closed {
		if _, err := strconv.Atoi(index); err == nil {
			return task[:open]
		}
	}
	return task
}

func (s *Step) task(element int) Task {
	t := Task{Name: s.Name, Branch: s.Name, Element: element}
	if s.Each {
		t.Name += "[" + strconv.Itoa(element) + "]"
	}
	return t
}

// has reports whether a task belongs to a branch of the step.
func (s *Step) has(t *Task) bool {
	return t.Branch != "" && (t.Branch == s.Name || slices.ContainsFunc(s.Parallel, func(b Step) bool { return b.Name == t.Branch }))
}

func (s *Step) awaits(event string) bool {
	return slices.ContainsFunc(s.Branches(), func(b Step) bool { return b.Do.Kind == Await && b.Do.Type == event })
}

// branchName returns the task's name if it is part of a planned step, and otherwise "".
func (t *Task) branchName() string {
	if t.Branch == "" {
		return ""
	}
	return t.Name
}

// timeoutTimer names the timer that limits the task's wait.
func (t *Task) timeoutTimer() string {
	if t.Branch == "" {
		return TimeoutTimer
	}
	return TimeoutTimer + " " + t.Name
}

func (s steps) fan(branch string) *Fan {
	return find(s.Fans, func(f *Fan) bool { return f.Step == branch })
}

// plans reports whether a task decides which branches of its step run.
func (s steps) plans(t *Task) bool { return t.Branch == "" && s.step(t).Plan != nil }

// finishPlan records how many elements each branch has. The step counts as passed
// from here on, and its fans say which parts of it took effect.
func (s steps) finishPlan(t *Task, counts []int) {
	for i, branch := range s.step(t).Branches() {
		if counts[i] == 0 {
			s.note(Entry{Subject: branch.Name, What: WasSkipped, Detail: "the data does not call for it"})
			continue
		}
		s.Fans = append(s.Fans, Fan{Step: branch.Name, Count: counts[i]})
	}
	s.pass(t)
}

// room returns how many more elements of a branch may be in progress.
func (s steps) room(branch *Step) int {
	room := cmp.Or(branch.Limit, defaultLimit)
	for i := range s.Tasks {
		if s.Tasks[i].Branch == branch.Name {
			room--
		}
	}
	return room
}

// beginBranches begins as many elements of a planned step as its limits allow.
func (s steps) beginBranches(step *Step) {
	for _, branch := range step.Branches() {
		fan := s.fan(branch.Name)
		for room := s.room(&branch); fan != nil && fan.Begun < fan.Count && room > 0; room-- {
			s.Tasks = append(s.Tasks, branch.task(fan.Begun))
			fan.Begun++
		}
	}
}

// undoBranches begins the compensations of a planned step as far as its limits allow, last
// element first. It reports whether all of them have begun.
func (s steps) undoBranches(step *Step) (all bool) {
	all = true
	for _, branch := range slices.Backward(step.Branches()) {
		fan := s.fan(branch.Name)
		if fan == nil || branch.Undo.Kind == "" {
			continue
		}
		for room := s.room(&branch); fan.Begun > 0; fan.Begun-- {
			if slices.Contains(fan.NoEffect, fan.Begun-1) {
				continue
			}
			if room <= 0 {
				break
			}
			t := branch.task(fan.Begun - 1)
			t.Name = UndoName(t.Name)
			s.Tasks = append(s.Tasks, t)
			room--
		}
		all = all && fan.Begun == 0
	}
	return all
}

// stateOfBranch names the group or the step that a branch's task is part of.
func (s steps) stateOfBranch(t *Task) string {
	name := find(s.def.Steps, func(step *Step) bool { return step.has(t) }).Name
	if t.undoes() {
		return UndoName(name)
	}
	return name
}
