package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/cmd/worker/console"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/jobsql"
)

// newConsole draws a token if none is set. That goes to stdout, as the log is
// often shipped to where more people can read it.
func newConsole(env *cli.Env) (http.Handler, error) {
	s := env.Settings
	config := console.Config{
		Token: cmp.Or(string(s.ConsoleToken), rand.Text()), ReadToken: string(s.ConsoleReadToken), Logger: env.Log,
		Schedules: map[string]string{jobsql.ResendJob: string(s.ResendSchedule), jobsql.PurgeJob: string(s.PurgeSchedule)},
	}
	if s.ConsoleToken == "" {
		if _, err := fmt.Fprintln(env.Stdout, "The console's token, until this worker stops:", config.Token); err != nil {
			return nil, fmt.Errorf("print the console's token: %w; set AMENDS_CONSOLE_TOKEN", err)
		}
	}
	return console.New(env.DB, admin.For(env), config), nil
}
