package pg

// A Floor is a database time, as text, at which a batch of a purge starts.
type Floor string

// NoFloor makes a batch look from the very start.
const NoFloor Floor = "-infinity"

// A Purged is one batch of deleted rows. The next batch starts at its Floor, and
// so does not step over them again.
type Purged struct {
	Rows  int
	Floor Floor
}

// Fields returns the destinations for scanning a count and a floor.
func (s *Purged) Fields() []any { return []any{&s.Rows, OrZero(&s.Floor)} }
