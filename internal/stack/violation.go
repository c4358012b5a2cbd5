package stack

// A Violation is a promise that was not kept.
type Violation struct {
	Harm Harm `json:"harm"`
	// Subject names the message, the row or the process.
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

// A Harm is a sort of violation.
type Harm string

// The harms, which every report counts.
const (
	Lost       Harm = "lost"         // Something that must have happened has not.
	Doubled    Harm = "doubled"      // Something happened twice.
	Stuck      Harm = "stuck"        // Work is left unfinished.
	Mismatched Harm = "mismatched"   // Two records disagree.
	Disordered Harm = "out of order" // A message overtook another of its key.
	Broken     Harm = "broken"       // A process did not recover, or did not stop cleanly.
)
