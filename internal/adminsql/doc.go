// Package adminsql holds the statements behind an operator's commands.
package adminsql
