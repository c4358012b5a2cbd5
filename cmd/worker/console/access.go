package console

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/amends/amends/internal/wire"
)

const sessionLife = 12 * time.Hour

// A key is a token, and what it allows.
type key struct {
	digest   [sha256.Size]byte
	readOnly bool
}

func newKey(token string, readOnly bool) key { return key{sha256.Sum256([]byte(token)), readOnly} }

// seal returns text as a cookie's value that only this key can have made, for
// this purpose and until then. Nothing is stored, so every worker that has the
// token honours it, and a new token voids it.
func (k key) seal(purpose, text string, until time.Time) string {
	body := strconv.FormatInt(until.Unix(), 10) + "." + base64.RawURLEncoding.EncodeToString([]byte(text))
	mac := hmac.New(sha256.New, k.digest[:])
	mac.Write([]byte(purpose + "." + body))
	return body + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// open returns the text that a request's cookie was sealed with.
func (k key) open(r *http.Request, purpose string) (text string, ok bool) {
	for _, cookie := range r.CookiesNamed(cookieName(r, purpose)) {
		parts := strings.Split(cookie.Value, ".")
		if len(parts) != 3 {
			continue
		}
		// Whatever does not parse fails the comparison.
		seconds, _ := strconv.ParseInt(parts[0], 10, 64)
		plain, _ := base64.RawURLEncoding.DecodeString(parts[1])
		until := time.Unix(seconds, 0)
		if hmac.Equal([]byte(cookie.Value), []byte(k.seal(purpose, string(plain), until))) && time.Now().Before(until) {
			return string(plain), true
		}
	}
	return "", false
}

// cookieName holds the port, since a browser shares a host's cookies between its
// ports, and one host often has the consoles of several services.
func cookieName(r *http.Request, purpose string) string {
	return "amends_" + purpose + (&url.URL{Host: r.Host}).Port()
}

// setCookie with an empty value deletes the cookie.
func setCookie(w http.ResponseWriter, r *http.Request, purpose, value string) {
	cookie := &http.Cookie{
		Name: cookieName(r, purpose), Value: value, Path: "/", HttpOnly: true,
		// Lax lets a link in an alert open its page. No GET changes anything.
		SameSite: http.SameSiteLaxMode,
		Secure:   r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
}

// A visitor is whoever has shown a token.
type visitor struct {
	key
	// Name is their own word, and may be empty.
	Name string
}

// Label is how the frame of a page names the visitor.
func (v *visitor) Label() string {
	if v.readOnly {
		return "Read-only"
	}
	return cmp.Or(v.Name, "Operator")
}

// operator is how the record of actions names the visitor.
func (v *visitor) operator() string {
	if v.Name == "" {
		return "console"
	}
	return v.Name + " (console)"
}

type visitorKey struct{}

func withVisitor(r *http.Request, v *visitor) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), visitorKey{}, v))
}

// visitorOf returns nil for a request that has shown no token.
func visitorOf(r *http.Request) *visitor {
	v, _ := r.Context().Value(visitorKey{}).(*visitor)
	return v
}

func (c *Console) unlock(token string) (key, bool) {
	given := newKey(strings.TrimSpace(token), false)
	for _, k := range c.keys {
		if subtle.ConstantTimeCompare(given.digest[:], k.digest[:]) == 1 {
			return k, true
		}
	}
	c.repeats.Warn("the console refused a wrong token")
	return key{}, false
}

func (c *Console) identify(r *http.Request) *visitor {
	// Any other scheme is that of a proxy in front.
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if k, ok := c.unlock(token); ok {
			return &visitor{key: k}
		}
	}
	for _, k := range c.keys {
		if name, ok := k.open(r, "session"); ok {
			return &visitor{k, name}
		}
	}
	return nil
}

// guard stands before every route, so that a new one cannot be left open.
func (c *Console) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := c.identify(r)
		r = withVisitor(r, v)
		posts := func(path string) bool { return r.Method == http.MethodPost && r.URL.Path == path }
		switch {
		case posts("/sign-in"):
			c.handle(c.signIn)(w, r)
		case v != nil && r.Method == http.MethodGet && (r.URL.Path == "/sign-in" || r.URL.Path == "/sign-out"):
			http.Redirect(w, r, "/", http.StatusSeeOther)
		case v != nil && posts("/sign-out"):
			setCookie(w, r, "session", "")
			http.Redirect(w, r, "/", http.StatusSeeOther)
		case v == nil && r.Method == http.MethodGet:
			c.challenge(w, r, signInForm{Next: r.URL.RequestURI()})
		case v == nil:
			c.challenge(w, r, signInForm{Fault: "Nothing was changed. Sign in, and try again."})
		case v.readOnly && r.Method != http.MethodGet && r.Method != http.MethodHead:
			c.fail(w, r, refuse(http.StatusForbidden, "This token is read-only. Changes need AMENDS_CONSOLE_TOKEN."))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

type signInForm struct{ Next, Name, Fault string }

func (c *Console) challenge(w http.ResponseWriter, r *http.Request, form signInForm) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="Amends"`)
	err := refuse(http.StatusUnauthorized, "Send the console's token, as Authorization: Bearer TOKEN.")
	if browsing(r) {
		err = render(w, withVisitor(r, nil), http.StatusUnauthorized, page{"sign-in", "Sign in", ""}, form)
	}
	if err != nil {
		c.fail(w, r, err)
	}
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) error {
	form := signInForm{Next: r.PostForm.Get("next"), Name: strings.TrimSpace(r.PostForm.Get("name"))}
	if err := wire.CheckOptionalName("name", form.Name); err != nil {
		return err
	}
	k, ok := c.unlock(r.PostForm.Get("token"))
	if !ok {
		form.Fault = "That is not this console's token."
		c.challenge(w, r, form)
		return nil
	}
	setCookie(w, r, "session", k.seal("session", form.Name, time.Now().Add(sessionLife)))
	http.Redirect(w, r, cmp.Or(ownPage(form.Next), "/"), http.StatusSeeOther)
	return nil
}

// ownPage returns an address if it is a page of the console, and otherwise "".
func ownPage(address string) string {
	u, err := url.ParseRequestURI(address)
	if err != nil || !ownPath.MatchString(u.Path) {
		return ""
	}
	return (&url.URL{Path: u.Path, RawQuery: u.Query().Encode()}).String()
}

// ownPath admits nothing that a browser could read as another host.
var ownPath = regexp.MustCompile(`^(/[\w-]+)*/?$`)
