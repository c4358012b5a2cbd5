package admin

import (
	"crypto/sha256"
	"slices"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/wire"
)

// A thread is the messages that share a key, or a correlation id. They are repaired
// one at a time: a saga's commands have no key, yet an undo must follow its step.
type thread struct{ by, name string }

func threadsOf(h adminsql.Heard) []thread {
	return slices.DeleteFunc([]thread{{"key", h.Key}, {"correlation id", h.CorrelationID}}, func(t thread) bool { return t.name == "" })
}

// An answer is a reply whose result, which may be large, is cut down to a digest.
type answer struct {
	wire.Reply
	digest [sha256.Size]byte
}

// A lostMessage is a lost message on its way.
type lostMessage struct {
	Discrepancy
	frame   wire.Frame
	threads []thread
	// digest is that of the result which the sender has.
	digest [sha256.Size]byte
	// failedAttempt keeps several replicas' reports of one failure from each counting.
	failures, failedAttempt int
	done                    bool
}

func (p *lostMessage) mark(set map[thread]bool) {
	for _, t := range p.threads {
		set[t] = true
	}
}

// hear takes in a reply, and reports whether that is the end of it.
func (p *lostMessage) hear(reply answer) bool {
	if reply.Verdict == "" {
		if reply.Attempt > p.failedAttempt {
			p.failures, p.failedAttempt = p.failures+1, reply.Attempt
		}
		p.Detail = "failed: " + reply.Error
		return reply.Dead || p.failures == repairFailures
	}
	p.Inbox, p.Repaired, p.Detail = reply.Verdict, reply.Verdict == p.Sender, ""
	if !p.Repaired {
		p.Fault, p.Detail = Differs, reply.Reason
	} else if reply.digest != p.digest {
		p.Detail = "its result is not the one that the sender has"
	}
	return true
}
