package worker

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/amends/amends/cmd/internal/console"
	"github.com/amends/amends/cmd/internal/oncall"
	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/jobsql"
)

// newConsole draws a token if none is set. That goes to stdout, as the log is
// often shipped to where more people can read it.
func newConsole(env *program.Env) (http.Handler, error) {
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
	return console.New(env.DB, oncall.For(env), config), nil
}
