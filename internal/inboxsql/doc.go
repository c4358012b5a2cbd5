// Package inboxsql holds the statements on a consumer's tables.
package inboxsql
