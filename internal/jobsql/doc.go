// Package jobsql holds the scheduled jobs' own statements.
package jobsql
