// Package topology holds only tests: the library on the arrangements of Redis
// and PostgreSQL that production uses, each started for real.
package topology
