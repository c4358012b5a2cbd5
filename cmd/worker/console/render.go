package console

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/internal/escape"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

// A page names its template, and says how to frame it.
type page struct{ template, Title, Section string }

// A frame is what is around every page.
type frame struct {
	page
	// Visitor is nil until a token has been shown.
	Visitor *visitor
	Notice  *notice
	Body    template.HTML
}

// A view is what a page's template is given.
type view[T any] struct {
	Data      T
	MayChange bool
	// Here is the page's own address, to come back to after a change.
	Here string
}

// render makes the whole page before it sends any, so that a fault is not half a page.
func render[T any](w http.ResponseWriter, r *http.Request, status int, p page, data T) error {
	f := frame{page: p, Visitor: visitorOf(r)}
	var body, whole strings.Builder
	v := view[T]{data, f.Visitor != nil && !f.Visitor.readOnly, ownPage(r.URL.RequestURI())}
	if err := assets().pages.ExecuteTemplate(&body, p.template, v); err != nil {
		return err
	}
	f.Body, f.Notice = template.HTML(body.String()), takeNotice(w, r)
	if err := assets().pages.ExecuteTemplate(&whole, "frame", f); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	// Control characters are escaped here, for readers who use curl, so that no template can forget to.
	_, _ = io.WriteString(w, escape.Page(whole.String())) // It fails only when the client has left.
	return nil
}

// browsing reports whether the request comes from a browser, and not from a script.
func browsing(r *http.Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

// A statusError is an error whose text and status are for the visitor as they stand.
type statusError struct {
	Status int
	Text   string
}

func (r *statusError) Error() string { return r.Text }

func refuse(status int, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

// explain gives an error its status.
func explain(err error) *statusError {
	if r, ok := errors.AsType[*statusError](err); ok {
		return r
	}
	r := &statusError{http.StatusInternalServerError, sentence(err.Error())}
	_, misuse := errors.AsType[*admin.UsageError](err)
	switch {
	case misuse, errors.Is(err, message.ErrInvalid):
		r.Status = http.StatusBadRequest
	case errors.Is(err, outbox.ErrNotFound), errors.Is(err, saga.ErrNotFound):
		r.Status = http.StatusNotFound
	case errors.Is(err, saga.ErrNotStuck), errors.Is(err, saga.ErrTooLate), errors.Is(err, errors.ErrUnsupported):
		r.Status = http.StatusConflict
	case admin.Unavailable(err):
		r.Status, r.Text = http.StatusServiceUnavailable, "The database did not answer in time: "+err.Error()+"."
	}
	return r
}

var faultTitles = map[int]string{
	http.StatusBadRequest:         "The request is not valid",
	http.StatusForbidden:          "Not allowed",
	http.StatusNotFound:           "Not found",
	http.StatusConflict:           "Nothing was changed",
	http.StatusServiceUnavailable: "The database is away",
}

func (c *Console) fail(w http.ResponseWriter, r *http.Request, err error) {
	fault := explain(err)
	if fault.Status == http.StatusInternalServerError && r.Context().Err() == nil {
		c.repeats.Warn("a page of the console failed", "route", r.Pattern, "error", err)
	}
	// Only a GET is safe to repeat.
	if fault.Status == http.StatusServiceUnavailable && r.Method == http.MethodGet {
		w.Header().Set("Refresh", "3")
	}
	title := cmp.Or(faultTitles[fault.Status], "Something went wrong")
	if !browsing(r) || render(w, r, fault.Status, page{"fault", title, ""}, [2]string{title, fault.Text}) != nil {
		web.Problem(w, fault.Status, escape.Page(fault.Text))
	}
}

// A notice tells the next page what a change did.
type notice struct{ Tone, Text string }

// conclude answers a change: a browser goes on to a page, where it reads the notice.
func conclude(w http.ResponseWriter, r *http.Request, n notice, fallback string) {
	if !browsing(r) {
		status := http.StatusOK
		if n.Tone == "bad" {
			status = http.StatusConflict
		}
		web.Respond(w, status, map[string]string{"outcome": escape.Page(n.Text)})
		return
	}
	// A browser drops a cookie of over 4 KiB.
	text := n.Tone + " " + strings.ToValidUTF8(n.Text[:min(len(n.Text), 2000)], "")
	setCookie(w, r, "notice", visitorOf(r).seal("notice", text, time.Now().Add(time.Minute)))
	http.Redirect(w, r, cmp.Or(ownPage(r.Form.Get("back")), fallback), http.StatusSeeOther)
}

// takeNotice leaves the notice alone when a script is only refreshing another page.
func takeNotice(w http.ResponseWriter, r *http.Request) *notice {
	v := visitorOf(r)
	if v == nil || r.Header.Get("Amends-Refresh") != "" {
		return nil
	}
	sealed, ok := v.open(r, "notice")
	if !ok {
		return nil
	}
	setCookie(w, r, "notice", "")
	tone, text, _ := strings.Cut(sealed, " ")
	return &notice{tone, text}
}
