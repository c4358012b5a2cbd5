package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/amends/amends/cmd/worker/console"
	"github.com/amends/amends/internal/cli"
)

// newConsole generates a token if none is set. The token goes to stdout, as the log is
// often shipped to where more people can read it.
func newConsole(env *cli.Env) (http.Handler, error) {
	s := env.Settings
	config := console.Config{
		Token: cmp.Or(string(s.ConsoleToken), rand.Text()), ReadToken: string(s.ConsoleReadToken), Logger: env.Log,
		Schedules: map[string]string{"resend": string(s.ResendSchedule), "purge": string(s.PurgeSchedule)},
	}
	if s.ConsoleToken == "" {
		if _, err := fmt.Fprintln(env.Stdout, "The console's token, until this worker stops:", config.Token); err != nil {
			return nil, fmt.Errorf("print the console's token: %w; set AMENDS_CONSOLE_TOKEN", err)
		}
	}
	return console.New(newClient(env, config.Schedules), config), nil
}
