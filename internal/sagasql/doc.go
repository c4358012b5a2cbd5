// Package sagasql holds the statements on the sagas' tables.
package sagasql
