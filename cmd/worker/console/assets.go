package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"net/http"
	"sync"
)

var (
	//go:embed pages
	pageFiles embed.FS
	//go:embed static/console.css
	stylesheet string
	//go:embed static/console.js
	script string
)

type bundle struct {
	pages  *template.Template
	policy string
}

// assets are prepared at the first request, so that the worker's other commands
// do not wait for them.
var assets = sync.OnceValue(func() bundle {
	return bundle{
		pages: template.Must(template.New("").Funcs(functions).ParseFS(pageFiles, "pages/*.html")),
		// A page for someone with no token carries the stylesheet in itself, which the hash allows.
		policy: "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-" + digest(stylesheet) + "'; " +
			"img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	}
})

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// edition changes with the static files, so a browser may keep them for good.
var edition = sync.OnceValue(func() string { return digest(stylesheet + script)[:12] })

func serveStatic(w http.ResponseWriter, r *http.Request) error {
	var kind, text string
	switch r.PathValue("name") {
	case "console.css":
		kind, text = "text/css", stylesheet
	case "console.js":
		kind, text = "text/javascript", script
	default:
		return noSuchPage(w, r)
	}
	w.Header().Set("Content-Type", kind+"; charset=utf-8")
	if r.Form.Get("v") == edition() {
		w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	_, _ = io.WriteString(w, text) // It fails only when the client has left.
	return nil
}
