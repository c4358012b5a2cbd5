package shop

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/outbox"
)

// maxWaitSeconds keeps a wait well within the server's write timeout.
const maxWaitSeconds = 30

// preferredWait returns the wait that a Prefer header asks for, or zero. As RFC 7240
// says, only the first one counts, and one that is malformed is ignored.
func preferredWait(header http.Header) time.Duration {
	for preference := range strings.SplitSeq(strings.Join(header.Values("Prefer"), ","), ",") {
		preference, _, _ = strings.Cut(preference, ";")
		name, value, _ := strings.Cut(preference, "=")
		if !strings.EqualFold(strings.TrimSpace(name), "wait") {
			continue
		}
		// The result is zero if the value is malformed, and the maximum if it is too large.
		seconds, _ := strconv.ParseUint(strings.Trim(value, " \t\""), 10, 64)
		return time.Duration(min(seconds, maxWaitSeconds)) * time.Second
	}
	return 0
}

// awaitOrder returns an order's state once it has settled, or after wait. The order is
// already placed, so whatever else ends the wait leaves it pending. That includes the end
// of serving, so that a shutdown is not held up.
func (s *reserveService) awaitOrder(serving, ctx context.Context, id uuid.UUID, wait time.Duration) orderBody {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	defer context.AfterFunc(serving, cancel)()

	_, err := outbox.Wait(ctx, s.client.Outbox, ProductMessage, Consumer, id)
	if rejected, ok := errors.AsType[*outbox.RejectedError](err); ok {
		return orderBody{ID: id, Status: "rejected", Reason: rejected.Reason}
	}
	if err != nil {
		return orderBody{ID: id, Status: "pending"}
	}
	return orderBody{ID: id, Status: "sold"}
}
