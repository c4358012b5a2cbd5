// Package servers runs private PostgreSQL and Redis servers, and the project's
// own programs, for tests and demonstrations that need to break them.
//
// Everything listens on loopback and keeps its data in a temporary directory.
// Nothing outlives the process that started it, even if that process is killed.
//
// PostgreSQL and Redis are looked for in the directories named by
// AMENDS_POSTGRES_BIN and AMENDS_REDIS_BIN, or else on PATH and where Debian
// puts them.
package servers
