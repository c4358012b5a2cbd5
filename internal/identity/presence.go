package identity

import (
	"bytes"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

// ChannelPrefix begins the names of the pub/sub channels of presences and greetings.
const ChannelPrefix = "amends.identity."

func identityChannel(id uuid.UUID) message.Channel {
	return message.Channel{Name: ChannelPrefix + id.String(), Mode: message.PubSub}
}

// A presence says that a process runs on a database with this identity.
type presence struct {
	// Identity comes first, so that a prefix tells a presence from other frames.
	Identity uuid.UUID `json:"presence"`
	Server   string    `json:"server"`
	// Original means that the identity belongs to that database.
	Original bool `json:"original"`
}

var presencePrefix = []byte(`{"presence":`)

// decodePresence reports whether a frame is a presence.
func decodePresence(frame []byte) (presence, bool) {
	var p presence
	ok := bytes.HasPrefix(frame, presencePrefix) && json.Unmarshal(frame, &p) == nil && p.Server != ""
	return p, ok
}
