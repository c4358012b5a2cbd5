package settings

import "strings"

// These methods let a command-line flag accept the same values as a setting.

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error { return d.Decode(trim(text)) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Count) UnmarshalText(text []byte) error { return c.Decode(trim(text)) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Format) UnmarshalText(text []byte) error { return f.Decode(trim(text)) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) error { return m.Decode(trim(text)) }

func trim(text []byte) string { return strings.TrimSpace(string(text)) }
