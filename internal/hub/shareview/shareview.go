// Package shareview is the page that decrypts a share in the reader's browser. It is the same for every share.
//
// The page loads nothing from other sites, sends no referrer, and may run only its own script and style. Any enrolled
// host can upload a share, so the page never reads one as HTML. It builds no links, images or forms.
package shareview

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"

	"ambit/internal/record/page"
)

var (
	//go:embed viewer.html
	skeleton string
	//go:embed viewer.css
	ownStyle string
	//go:embed viewer.js
	script string
)

// Handler serves the viewer. At a path that ends in a share's id, it fetches that path plus "/data".
func Handler() http.Handler {
	style := page.Stylesheet() + ownStyle
	body := strings.NewReplacer("{{style}}", style, "{{script}}", script).Replace(skeleton)
	policy := "default-src 'none'; script-src " + hashSource(script) +
		"; style-src " + hashSource(style) + "; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types 'none'"
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		Protect(w.Header())
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, body)
	})
}

// Protect sets the headers that keep a share's bytes from being cached, indexed, or run as a page.
func Protect(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Robots-Tag", "noindex, nofollow")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// hashSource is how a Content-Security-Policy names an inline script or style.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
