package attempt

import "errors"

// Reject returns the error with which a handler or a step rejects its work permanently.
func Reject(reason string) error { return &rejection{reason} }

// Rejection returns the reason, if err wraps an error from Reject.
func Rejection(err error) (reason string, rejected bool) {
	if r, ok := errors.AsType[*rejection](err); ok {
		return r.reason, true
	}
	return "", false
}

type rejection struct{ reason string }

func (r *rejection) Error() string { return "rejected: " + r.reason }
