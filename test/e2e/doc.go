// Package e2e tests the built programs as their users run them: as separate
// processes on real servers, some of which are killed, frozen or cut off.
//
// A test makes a world (two databases and a Redis), starts programs in it,
// places orders, breaks something, and has the books checked.
package e2e
