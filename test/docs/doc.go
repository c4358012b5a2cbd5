// Package docs tests the manual: its links lead somewhere, and its Go and SQL run.
package docs
