// Package marksql holds the statements on amends.run_marks.
package marksql
