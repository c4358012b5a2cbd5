package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// A browser is headless Chromium, driven by the WebDriver protocol.
type browser struct {
	t       *testing.T
	session string // its URL
	site    string
}

type object = map[string]any

const enterKey = "\uE007"

func onPath(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("%v: run scripts/test, which installs it", err)
	}
	return path
}

func newBrowser(t *testing.T, site string) *browser {
	t.Helper()
	testenv.Slow(t)
	port, err := servers.FreePort()
	harness.Must(t, err)
	profile, err := servers.TempDir("chromium")
	harness.Must(t, err)
	t.Cleanup(func() { _ = profile.Remove() }) // Chromium's helpers may still be writing there.
	driver := &servers.Process{Path: onPath(t, "chromedriver"), Args: []string{fmt.Sprint("--port=", port)}, Env: []string{"TMPDIR=" + profile.Path}}
	harness.Must(t, driver.Start())
	t.Cleanup(driver.Kill)
	testenv.Eventually(t, "ChromeDriver has started", func() bool {
		return strings.Contains(driver.Log(), "started successfully") || !driver.Running()
	})

	// On a pipe, Chromium ends with its driver. It can look no host up.
	args := []string{
		"--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
		"--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile.Path, "--window-size=1280,800",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium will not start as root with it.
	}
	b := &browser{t, "http://" + servers.Addr(port) + "/session", site}
	opened, err := call[struct{ SessionID string }](b, http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions":  object{"binary": onPath(t, "chromium"), "args": args},
		"acceptInsecureCerts": true, // A test's TLS proxy signs its own certificate.
		"goog:loggingPrefs":   object{"browser": "SEVERE"},
	}}})
	if err != nil {
		t.Fatalf("start Chromium: %v\n%s", err, driver.Log())
	}
	b.session += "/" + opened.SessionID
	t.Cleanup(func() { _, _ = call[any](b, http.MethodDelete, "", object{}) })
	return b
}

func call[T any](b *browser, method, path string, body object) (value T, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return value, err
	}
	if body == nil {
		data = nil
	}
	// Not the test's context, which has ended by the time that the session is closed.
	request, err := http.NewRequestWithContext(context.Background(), method, b.session+path, bytes.NewReader(data))
	if err != nil {
		return value, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	var answer struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return value, err
	}
	if response.StatusCode != http.StatusOK {
		return value, fmt.Errorf("%s: %.300s", path, answer.Value)
	}
	return value, json.Unmarshal(answer.Value, &value)
}

func post[T any](b *browser, path string, body object) T {
	b.t.Helper()
	value, err := call[T](b, http.MethodPost, path, body)
	harness.Must(b.t, err)
	return value
}

// evaluate returns the value of a JavaScript expression in the page.
func evaluate[T any](b *browser, expression string) (T, error) {
	return call[T](b, http.MethodPost, "/execute/sync", object{"script": "return " + expression, "args": []string{}})
}

func (b *browser) open(path string) {
	b.t.Helper()
	post[any](b, "/url", object{"url": b.site + path})
}

// await tells what the page said if the condition never holds.
func (b *browser) await(what string, holds func() bool) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			text, _ := evaluate[string](b, `location.href + "\n" + document.body.innerText`)
			b.t.Log(text)
		}
	}()
	testenv.Eventually(b.t, what, holds)
	held = true
}

// act finds the element again for as long as a refresh of the page takes it away.
func (b *browser) act(selector, action string, body object) {
	b.t.Helper()
	b.await(action+" on "+selector, func() bool {
		found, err := call[map[string]string](b, http.MethodPost, "/element", object{"using": "css selector", "value": selector})
		for _, id := range found {
			_, err = call[any](b, http.MethodPost, "/element/"+id+"/"+action, body)
		}
		return err == nil
	})
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.act(selector, "click", object{})
}

func (b *browser) write(selector, keys string) {
	b.t.Helper()
	b.act(selector, "value", object{"text": keys})
}

// finds waits until a JavaScript expression is true.
func (b *browser) finds(expression string) {
	b.t.Helper()
	b.await(expression, func() bool {
		holds, _ := evaluate[bool](b, "Boolean("+expression+")")
		return holds
	})
}

// sees waits until some element that the selector picks holds the text.
func (b *browser) sees(selector, text string) {
	b.t.Helper()
	b.finds(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))", selector, text))
}

func (b *browser) counts(selector string, n int) {
	b.t.Helper()
	b.finds(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, n))
}

func (b *browser) emulate(command string, params object) {
	b.t.Helper()
	post[any](b, "/goog/cdp/execute", object{"cmd": "Emulation." + command, "params": params})
}

func (b *browser) resize(width, height int) {
	b.t.Helper()
	b.emulate("setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (b *browser) screenshot(file string) {
	b.t.Helper()
	png, err := call[[]byte](b, http.MethodGet, "/screenshot", nil)
	harness.Must(b.t, err)
	harness.Must(b.t, os.WriteFile(file, png, 0o644))
}

// complaints returns what the browser has logged, other than the statuses of pages:
// a script's errors, and whatever the content security policy stopped.
func (b *browser) complaints() (lines []string) {
	b.t.Helper()
	for _, entry := range post[[]struct{ Message string }](b, "/se/log", object{"type": "browser"}) {
		if !strings.Contains(entry.Message, "responded with a status of 4") {
			lines = append(lines, entry.Message)
		}
	}
	return lines
}
