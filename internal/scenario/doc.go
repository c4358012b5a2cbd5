// Package scenario has no code. Its tests follow messages from a sender to a
// consumer and back, through the public API, on real servers.
package scenario
