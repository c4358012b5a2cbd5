package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/amends/amends/sql/schema"
)

// MigrateCommand is every program's migrate command.
type MigrateCommand struct {
	Print bool    `help:"Print the SQL in place of running it. It needs no database."`
	After []int64 `placeholder:"VERSION" help:"With --print, leave out the migrations up to this version. A program with tables of its own takes two: the engine's, and its own."`
}

// Validate is called by kong.
func (c MigrateCommand) Validate() error {
	if len(c.After) > 0 && !c.Print {
		return errors.New("--after needs --print")
	}
	return nil
}

// Run migrates, whatever AMENDS_MIGRATE says.
func (MigrateCommand) Run(ctx context.Context, env *Env) error {
	env.Settings.Migrate = true
	if err := env.Connect(ctx); err != nil {
		return err
	}
	env.Log.Info("the database is up to date")
	return nil
}

// migrateFlags finds the flags in a command that embeds MigrateCommand.
func (c MigrateCommand) migrateFlags() MigrateCommand { return c }

// printRequest returns a command's flags, and whether it is migrate --print.
func printRequest(command any) (MigrateCommand, bool) {
	migrate, ok := command.(interface{ migrateFlags() MigrateCommand })
	if !ok {
		return MigrateCommand{}, false
	}
	return migrate.migrateFlags(), migrate.migrateFlags().Print
}

// printMigrations writes the scripts for the engine's tables and the program's own.
func (p Program) printMigrations(w io.Writer, after []int64) error {
	sets := []func(int64) (string, error){schema.SQL}
	want := "one version"
	if p.SQL != nil {
		sets = append(sets, p.SQL)
		want = "two versions, the engine's and " + p.Name + "'s own, such as 4,1"
	}
	if len(after) == 0 {
		after = make([]int64, len(sets))
	}
	if len(after) != len(sets) {
		return &UsageError{What: "--after", Err: errors.New("want " + want)}
	}
	var scripts strings.Builder
	for i, set := range sets {
		script, err := set(after[i])
		if err != nil {
			return &UsageError{What: "--after", Err: err}
		}
		scripts.WriteString(script)
	}
	_, err := fmt.Fprint(w, scripts.String())
	return err
}
