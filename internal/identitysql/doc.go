// Package identitysql holds the statements on a database's identity.
package identitysql
