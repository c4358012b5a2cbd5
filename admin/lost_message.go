package admin

import (
	"crypto/sha256"
	"slices"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/wire"
)

// A sequence is the messages that share a key, or a correlation id. They are repaired
// one at a time: a saga's commands have no key, yet an undo must follow its step.
type sequence struct{ by, name string }

func sequencesOf(h adminsql.SentVerdict) []sequence {
	return slices.DeleteFunc([]sequence{{"key", h.Key}, {"correlation id", h.CorrelationID}}, func(t sequence) bool { return t.name == "" })
}

// An answer is a reply whose result, which may be large, is cut down to a digest.
type answer struct {
	wire.Reply
	digest [sha256.Size]byte
}

// A lostMessage is a lost message on its way.
type lostMessage struct {
	Discrepancy
	frame     wire.Frame
	sequences []sequence
	// digest is that of the result which the sender has.
	digest [sha256.Size]byte
	// failedAttempt keeps several replicas' reports of one failure from each counting.
	failures, failedAttempt int
	done                    bool
}

func (p *lostMessage) mark(set map[sequence]bool) {
	for _, t := range p.sequences {
		set[t] = true
	}
}

// applyReply applies a reply, and reports whether the message needs no more attempts.
func (p *lostMessage) applyReply(reply answer) bool {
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
