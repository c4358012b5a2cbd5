package settings

import "os"

// WithoutDefaultRetentions zeroes each retention whose variable is not set. A
// new database stores the defaults itself, and a default must never replace a
// stored value.
func (s Settings) WithoutDefaultRetentions() Settings {
	if os.Getenv(prefix+"_INBOX_RETENTION") == "" {
		s.InboxRetention = 0
	}
	if os.Getenv(prefix+"_HISTORY_RETENTION") == "" {
		s.HistoryRetention = 0
	}
	return s
}
