package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

// printed reads the ids that reserve order printed, all for the same order.
func printed(t *testing.T, stdout string, o order) orders {
	t.Helper()
	accepted := orders{}
	for _, line := range lines(stdout) {
		id, err := uuid.Parse(strings.Fields(line)[0])
		must(t, err)
		accepted[id] = o
	}
	return accepted
}

// orderUnhurried runs reserve order, and does so again if a stall used up the few
// seconds that the command has to publish. However late it runs, it finds no
// earlier order overdue, and so warns of none.
func (w *world) orderUnhurried(args ...string) (r result) {
	w.t.Helper()
	testenv.Eventually(w.t, "reserve order to publish in time", func() bool {
		r = w.run([]string{"AMENDS_RESEND_AFTER=1h"}, "reserve", append([]string{"order"}, args...)...)
		return !strings.Contains(r.stderr, "could not publish")
	})
	return r
}

func TestOrdersPlacedWithNothingRunningAreSoldByOneResend(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.redis.Kill()
	accepted := printed(t, w.succeed("reserve", "order", product, "2", "--customer", "7", "--count", "300"), order{2, 7})
	equal(t, "orders", len(accepted), 300)
	contains(t, "status", w.succeed("worker", "status", "--json"), `{"consumers":[{"name":"sell","pending":300,"dead":0,`)
	contains(t, "status", strings.Join(strings.Fields(w.succeed("worker", "status")), " "), "EMPTY IN sell 300 0 0 ")

	must(t, w.redis.Start())
	equal(t, "resend to a silent consumer", w.run(nil, "worker", "resend", "--now", "--timeout", "300ms").status, 1)

	w.start("sell")
	w.succeed("worker", "resend", "--now")
	equal(t, "messages left by resend", w.unsettled(), 0)
	w.balance(accepted)
	contains(t, "status", w.succeed("worker", "status", "--json"),
		`{"consumers":[{"name":"sell","pending":0,"dead":0,"unsettled":0,"oldest_seconds":0,`)
	w.succeed("worker", "resend")
}

func TestOrderPublishesAndWithWaitPrintsTheVerdicts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("sell")
	sold := w.succeed("reserve", "order", product, "2", "--count", "50", "--wait")
	equal(t, "sold", strings.Count(sold, " applied: sold\n"), 50)
	contains(t, "output", w.succeed("reserve", "order", product, "9", "--customer", "13", "--wait"), " rejected: customer 13 is blocked\n")
	equal(t, "stock", w.stock(), startingStock-100)
	equal(t, "messages", w.unsettled(), 0)
	equal(t, "sales", w.number(w.sellDB, `SELECT count(*) FROM product_sell`), 50)

	r := w.orderUnhurried(product, "1")
	equal(t, "exit status", r.status, 0)
	w.await(w.sellDB, `SELECT count(*) FROM product_sell WHERE message_id = '`+strings.TrimSpace(r.stdout)+`'`, 1)
}

func TestOrderStopsWhenTheStockRunsOutAndSaysHowFarItGot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.succeed("reserve", "stock", "set", product, "21")
	r := w.run(nil, "reserve", "order", product, "2", "--count", "1000")
	equal(t, "exit status", r.status, 1)
	equal(t, "ids", len(lines(r.stdout)), 10)
	contains(t, "error", r.stderr, `placed 10 of 1000 orders: amount 2 is more than the stock of "ProductCode"`)
	equal(t, "stock", w.stock(), 1)

	r = w.orderUnhurried("Nothing", "1")
	equal(t, "an unknown product", r, result{1, "", "reserve: product \"Nothing\" is unknown\n"})
}

func TestTheWorkerResendsOnACronExpressionAndReserveMissesItUntilThen(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	o := order{1, 1}
	id := post(t, reserve, o.body()).ID
	testenv.Eventually(t, "reserve to warn that nothing resends", func() bool {
		return strings.Contains(strings.Join(complaints(reserve), "\n"), "resend")
	})
	w.start("sell")
	w.start("worker", "AMENDS_RESEND_SCHEDULE=* * * * * *")
	w.balance(orders{id: o})
}

func TestOnlyTheSettingsThatAreGivenAreStoredWithTheConsumer(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	for _, settings := range [][]string{
		{"AMENDS_RESEND_AFTER=90s", "AMENDS_RETRY_AFTER=3s", "AMENDS_MAX_FAILURES=4"},
		{"AMENDS_RESEND_AFTER=", "AMENDS_MAX_FAILURES= 6\r"},
	} {
		equal(t, "exit status", w.run(settings, "reserve", "stock", "set", product, "1").status, 0)
	}
	equal(t, "consumers as declared", w.number(w.reserveDB, `SELECT count(*) FROM amends.consumers
		WHERE (name, send_channel, reply_channel) = ('sell', 'channel.Send', 'channel.Success')
		  AND resend_after = '90s' AND retry_after = '3s' AND max_failures = 6`), 1)
}

func TestWithMigrationsOffOnlyMigrateCreatesTables(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := emptyWorld(t)
	off := []string{"AMENDS_MIGRATE=false", "AMENDS_LISTEN=127.0.0.1:0"}
	for program, command := range serveCommand {
		r := w.run(off, program, command)
		equal(t, program+" without tables", r.status, 1)
		contains(t, program+"'s error", r.stderr, program+" migrate")
	}
	equal(t, "tables", w.number(w.reserveDB, `SELECT count(*) FROM pg_stat_user_tables`), 0)

	noRedis := []string{"AMENDS_MIGRATE=false", "AMENDS_REDIS_URL="}
	equal(t, "worker migrate", w.run(noRedis, "worker", "migrate").status, 0)
	contains(t, "status", w.run(noRedis, "worker", "status", "--json").stdout, `{"consumers":[],`)
	equal(t, "reserve migrate", w.run(noRedis, "reserve", "migrate").status, 0)
	equal(t, "consumers", w.number(w.reserveDB, `SELECT count(*) FROM amends.consumers WHERE name = 'sell'`), 1)
	equal(t, "stock set", w.run(off, "reserve", "stock", "set", product, "1").status, 0)
}

func TestHelpAndVersionNeedNoSettings(t *testing.T) {
	t.Parallel()
	for program := range serveCommand {
		for flag, want := range map[string]string{"--help": "Usage: " + program, "--version": program + " "} {
			r := run(t, nil, program, flag)
			equal(t, program+" "+flag, r.status, 0)
			contains(t, program+" "+flag, r.stdout, want)
		}
	}
}

// refused checks for exit status 2, with one line that names the cause.
func refused(t *testing.T, r result, cause string) {
	t.Helper()
	if r.status != 2 || len(lines(r.stderr)) != 1 || !strings.Contains(r.stderr, cause) || r.stdout != "" {
		t.Errorf("want status 2 and one line about %s, got %+v", cause, r)
	}
}

func TestWrongUseExitsWith2AndOneLineThatNamesTheCause(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := emptyWorld(t)
	for command, cause := range map[string]string{
		"reserve":                           "serve",
		"reserve order A":                   "amount",
		"reserve order A 0":                 "amount",
		"reserve order A -1":                "amount",
		"reserve order A 1.5":               "amount",
		"reserve order A 1 --count 0":       "--count",
		"reserve order A 1 --customer x":    "customer",
		"reserve order A 1 --customer=":     "customer",
		"reserve order --wiat A 1":          "--wiat",
		"reserve stock set A -1":            "amount",
		"reserve stock set A 1e30":          "amount",
		"reserve stock set \xff 1":          "not UTF-8",
		"sell serve --fast":                 "--fast",
		"worker resend --timeout 0s":        "--timeout",
		"worker resend --timeout sometimes": "--timeout",
	} {
		words := strings.Fields(command)
		refused(t, w.run(nil, words[0], words[1:]...), cause)
	}
	for program, command := range serveCommand {
		for _, setting := range []string{"AMENDS_DATABASE_URL=", "AMENDS_REDIS_URL=", "AMENDS_RESEND_AFTER=soon"} {
			name, _, _ := strings.Cut(setting, "=")
			refused(t, w.run([]string{setting}, program, command), name)
		}
	}
	equal(t, "tables", w.number(w.reserveDB, `SELECT count(*) FROM pg_stat_user_tables`), 0)
}

func TestNoPasswordReachesALogOrAnError(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const password = "hunter2"
	w := newWorld(t)
	port, err := servers.FreePort()
	must(t, err)
	nobody := servers.Addr(port)
	stranger, err := url.Parse(w.reserveURL)
	must(t, err)
	stranger.User = url.UserPassword("stranger", password)

	said := []string{w.run([]string{"AMENDS_DATABASE_URL=" + stranger.String()}, "worker", "status").stderr}
	contains(t, "the error for an unknown user", said[0], "stranger")
	for _, setting := range []string{
		"AMENDS_DATABASE_URL=postgres://u:" + password + "@" + nobody + "x/db",
		"AMENDS_DATABASE_URL=postgres://u:" + password + "@" + nobody + "/db?sslmode=maybe",
		"AMENDS_REDIS_URL=redis://u:" + password + "%@" + nobody,
		"AMENDS_REDIS_URL=redis://u:" + password + "@" + nobody + "/first",
		"AMENDS_REDIS_URL=redis://u:" + password + "@" + nobody + "?colour=red",
	} {
		name, _, _ := strings.Cut(setting, "=")
		r := w.run([]string{setting}, "worker", "run")
		refused(t, r, name)
		said = append(said, r.stderr)
	}
	for _, setting := range []string{
		"AMENDS_DATABASE_URL=postgres://u:" + password + "@" + nobody + "/db",
		"AMENDS_REDIS_URL=redis://u:" + password + "@" + nobody,
		"AMENDS_REDIS_URL=redis://u:" + password + "@" + w.redis.Addr(),
	} {
		for program := range serveCommand {
			p := w.launch(program, setting, "AMENDS_LOG_LEVEL=debug")
			awaitComplaint(t, program, p, strings.HasPrefix(setting, "AMENDS_DATABASE_URL"))
			said = append(said, get(t, p, "/readyz").body)
			must(t, p.Stop())
			said = append(said, p.Log())
		}
	}
	for _, text := range said {
		if strings.Contains(text, password) {
			t.Errorf("the password is in: %s", text)
		}
	}
}
