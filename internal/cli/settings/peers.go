package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Peer is another service's database, under that service's name as a consumer.
type Peer struct {
	Name string
	URL  DatabaseURL
}

// Peers are written name=url, with spaces between them.
type Peers []Peer

// Decode implements envconfig.Decoder. An error gives an entry's position and not
// its text, any part of which may be a piece of a password.
func (p *Peers) Decode(text string) error {
	*p = nil
	for i, entry := range strings.Fields(text) {
		peer, err := parsePeer(entry)
		if err == nil && slices.ContainsFunc(*p, func(other Peer) bool { return other.Name == peer.Name }) {
			err = errors.New("an earlier entry has the same name")
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
		*p = append(*p, peer)
	}
	return nil
}

func parsePeer(entry string) (Peer, error) {
	name, url, ok := strings.Cut(entry, "=")
	if !ok || name == "" || strings.Contains(name, "://") {
		return Peer{}, errors.New("want name=url, such as sell=" + databaseExample)
	}
	// A second URL would be read as the first one's database name, and appear in errors.
	if strings.Count(url, "://") > 1 {
		return Peer{}, errors.New("it holds more than one URL; separate the entries with spaces")
	}
	peer := Peer{Name: name}
	err := peer.URL.Decode(url)
	return peer, err
}
