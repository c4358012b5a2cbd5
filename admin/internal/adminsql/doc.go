// Package adminsql holds the SQL of package admin. A statement that fills one of
// admin's public types is a constant, and admin runs it. The others are functions.
package adminsql
