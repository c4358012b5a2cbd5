package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
)

// A payoutsDemo is a running payouts, with its clients and the bank's uploader.
type payoutsDemo struct {
	*stage
	db     stack.Database
	dir    string
	server *servers.Process
	// day is every payment's business time, so that no real cut-off splits the story.
	day     time.Time
	batch   string
	uploads [][]byte
}

func openPayoutsDemo(ctx context.Context, st *stage) (d *payoutsDemo, err error) {
	dir, err := servers.TempDir("payouts")
	if err != nil {
		return nil, err
	}
	st.stack.OnClose(dir.Remove)
	d = &payoutsDemo{stage: st, dir: filepath.Join(dir.Path, "out"), day: time.Now().Add(time.Hour)}
	if d.db, err = d.createDatabase(ctx, "payouts"); err != nil {
		return nil, err
	}
	// Sooner than the default, to keep the story moving.
	if d.server, err = d.serve("payouts", "serve", d.db, "AMENDS_PAYOUTS_DIR="+d.dir, "AMENDS_RESEND_AFTER=2s"); err != nil {
		return nil, err
	}
	if err := d.server.WaitReady(ctx); err != nil {
		return nil, err
	}
	account, err := d.run(ctx, "account", "set", "B1", "M1", "--name", "Café Nord", "--iban", "DE89370400440532013000",
		"--cutoff", "16:00", "--zone", "Europe/Berlin")
	if err != nil {
		return nil, err
	}
	d.out.say("%s", account)
	d.console = consoleSettings{db: d.db}
	d.instructions = func() string {
		return fmt.Sprintf("export AMENDS_DATABASE_URL=%s\nexport PATH=%s:\"$PATH\"\n\ncurl http://%s/payments/rent-1\npayouts batches list\nls %s\n",
			shellQuote(d.db.URL), shellQuote(filepath.Dir(d.server.Path)), d.server.Listen, shellQuote(d.dir))
	}
	return d, nil
}

// run runs an operator's command, and returns what it printed.
func (d *payoutsDemo) run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, d.server.Path, args...)
	cmd.Env = []string{"AMENDS_DATABASE_URL=" + d.db.URL, "AMENDS_MIGRATE=false"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("payouts %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// A payRequest is something to post, and the HTTP status that it should get.
type payRequest struct {
	title, path, body string
	want              int
}

func (d *payoutsDemo) payment(id, amount, name string, want int) payRequest {
	return payRequest{fmt.Sprintf("Pay %s: %s to %s", id, amount, name), "/payments", fmt.Sprintf(
		`{"id":%q,"bank":"B1","merchant":"M1","currency":"EUR","amount":%q,"name":%q,"iban":"nl91 abna 0417 1643 00","time":%q}`,
		id, amount, name, d.day.Format(time.RFC3339)), want}
}

func cancellation(id string) payRequest {
	return payRequest{"Cancel " + id, "/payments/" + id + "/cancel", "", http.StatusOK}
}

func (d *payoutsDemo) postAll(ctx context.Context, requests ...payRequest) error {
	for _, r := range requests {
		d.out.say("%s", r.title)
		if err := errors.Join(d.post(ctx, r), d.out.pause(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (d *payoutsDemo) post(ctx context.Context, r payRequest) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+d.server.Listen+r.path, strings.NewReader(r.body))
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: waitTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer map[string]json.RawMessage
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return fmt.Errorf("payouts answered %s: %w", response.Status, err)
	}
	var shown []string
	for _, field := range []string{"status", "detail", "name", "batch", "late", "msg_id"} {
		if answer[field] != nil {
			shown = append(shown, field+": "+string(answer[field]))
		}
	}
	d.out.quote(strings.Join(shown, ", "))
	d.batch = cmp.Or(d.batch, strings.Trim(string(answer["batch"]), `"`))
	if response.StatusCode != r.want {
		return fmt.Errorf("payouts answered %s, not %d", response.Status, r.want)
	}
	return nil
}

// upload takes the finished files away, and reports whether there were any.
func (d *payoutsDemo) upload() (took bool, err error) {
	entries, err := os.ReadDir(d.dir)
	for _, entry := range entries {
		if path := filepath.Join(d.dir, entry.Name()); filepath.Ext(path) == ".xml" {
			file, readErr := os.ReadFile(path)
			err = errors.Join(err, readErr, os.Remove(path))
			d.uploads = append(d.uploads, file)
			took = true
			d.out.say("The bank's uploader takes %s", entry.Name())
		}
	}
	return took, err
}
