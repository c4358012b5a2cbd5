package settings

import (
	"fmt"
	"log/slog"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/amends/amends/internal/schedule"
	"github.com/amends/amends/message"
)

// A Duration is a length of time above zero.
type Duration time.Duration

// Decode implements envconfig.Decoder.
func (d *Duration) Decode(text string) error {
	v, err := time.ParseDuration(text)
	if err != nil || v < time.Millisecond {
		return want("a duration of 1ms or more, such as 5s, 10m or 168h", text)
	}
	*d = Duration(v)
	return nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// A Count is a whole number above zero.
type Count int

// Decode implements envconfig.Decoder.
func (c *Count) Decode(text string) error {
	v, err := strconv.ParseInt(text, 10, 32)
	if err != nil || v < 1 {
		return want(fmt.Sprintf("a whole number from 1 to %d", math.MaxInt32), text)
	}
	*c = Count(v)
	return nil
}

// A Switch is on or off.
type Switch bool

// Decode implements envconfig.Decoder.
func (s *Switch) Decode(text string) error {
	v, err := strconv.ParseBool(text)
	if err != nil {
		return want("true or false", text)
	}
	*s = Switch(v)
	return nil
}

// A Choice is on, off, or left to the program.
type Choice struct{ Made, On bool }

// Decode implements envconfig.Decoder.
func (c *Choice) Decode(text string) error {
	on, err := strconv.ParseBool(text)
	if err != nil && !strings.EqualFold(text, "auto") {
		return want("auto, true or false", text)
	}
	*c = Choice{Made: err == nil, On: on}
	return nil
}

// A Namespace goes before the names of channels and keys in Redis.
type Namespace string

// namespacePattern excludes the characters that have a special meaning in Redis
// ACL patterns and cluster hash tags.
var namespacePattern = regexp.MustCompile(`^[\w.:-]{1,64}$`)

// Decode implements envconfig.Decoder.
func (n *Namespace) Decode(text string) error {
	if !namespacePattern.MatchString(text) {
		return want("up to 64 of the characters a-z A-Z 0-9 _ . : -", text)
	}
	*n = Namespace(text)
	return nil
}

// An Address is a host and port to listen on.
type Address string

// Decode implements envconfig.Decoder.
func (a *Address) Decode(text string) error {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return want("host:port, such as 127.0.0.1:8080", text)
	}
	*a = Address(text)
	return nil
}

// A Level is the lowest level that is logged.
type Level slog.Level

// Decode implements envconfig.Decoder.
func (l *Level) Decode(text string) error {
	if (*slog.Level)(l).UnmarshalText([]byte(text)) != nil {
		return want("debug, info, warn or error", text)
	}
	return nil
}

// A LogFormat is how log lines are written.
type LogFormat string

// The formats. Text is the default.
const (
	Text LogFormat = "text"
	JSON LogFormat = "json"
)

// Decode implements envconfig.Decoder.
func (f *LogFormat) Decode(text string) error { return either(f, text, Text, JSON) }

// A Schedule is a duration or a cron expression.
type Schedule string

// Decode implements envconfig.Decoder.
func (s *Schedule) Decode(text string) error {
	*s = Schedule(text)
	if strings.Contains(text, "://") {
		return want("a duration or a cron expression", text)
	}
	_, err := schedule.Parse(text)
	return err
}

// A Format is a [message.Format].
type Format message.Format

// Decode implements envconfig.Decoder.
func (f *Format) Decode(text string) error {
	return either((*message.Format)(f), text, message.CloudEvents, message.Bare)
}

// A Mode is a [message.Mode].
type Mode message.Mode

// Decode implements envconfig.Decoder.
func (m *Mode) Decode(text string) error {
	return either((*message.Mode)(m), text, message.PubSub, message.Streams)
}

func either[T ~string](v *T, text string, a, b T) error {
	*v = T(strings.ToLower(text))
	if *v != a && *v != b {
		return want(fmt.Sprintf("%s or %s", a, b), text)
	}
	return nil
}

// want describes a value that was refused. A URL that was given to the wrong
// setting is not repeated.
func want(what, got string) error {
	if strings.Contains(got, "://") {
		return fmt.Errorf("want %s, not a URL", what)
	}
	return fmt.Errorf("want %s, not %q", what, got)
}
