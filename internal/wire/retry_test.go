package wire

import (
	"testing"
	"time"
)

func TestAMalformedRetryFieldIsIgnoredAndAHugeOneIsCapped(t *testing.T) {
	const id = "01a55b8e-5c1f-7d52-9b0e-6f3c1a2d4e77"
	for value, want := range map[string]time.Duration{
		`30000`: 30 * time.Second, `0.5`: time.Millisecond, `1e30`: MaxWait, `-1`: 0, `"soon"`: 0, `null`: 0, `{}`: 0,
	} {
		reply, err := cloudEvents{}.DecodeReply([]byte(
			`{"id":"` + id + `","source":"urn:uuid:` + id + `","consumer":"mail","attempt":1,"error":"busy","retry_after_ms":` + value + `}`))
		if err != nil || reply.RetryAfter != want || reply.Error != "busy" {
			t.Errorf("%s: got %s, %v", value, reply.RetryAfter, err)
		}
	}
}
