// Package release says which release a program belongs to.
package release

import "runtime/debug"

// stamp is set at link time by scripts/release and the Dockerfile.
var stamp string

// Version returns the version that the program was released as, or else the one
// that the go command recorded in it.
func Version() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}
