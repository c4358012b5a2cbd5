package admin

import "github.com/amends/amends/internal/pg"

// Unavailable reports whether an error means that the database is away, contended or
// did not answer in time, so that the same request may succeed later.
func Unavailable(err error) bool { return pg.Transient(err) || pg.Cancelled(err) }
