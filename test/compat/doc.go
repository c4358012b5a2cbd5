// Package compat tests that today's code keeps what each release promised, as
// docs/compatibility.md describes.
//
// Each folder in testdata is what one release recorded of itself. A test records
// its part there when it is given -record, and then checks every folder. The Go
// code under programs/ is copied from the release's docs and examples by hand.
package compat
