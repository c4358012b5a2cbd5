// Package outboxsql holds the statements on a sender's tables.
package outboxsql
