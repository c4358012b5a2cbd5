// Package orm tests Amends with GORM and bun. It is a module of its own, so that
// neither is a dependency of Amends.
package orm
