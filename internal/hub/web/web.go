// Package web is the hub's page. It has no script, and loads nothing but its own style sheet.
package web

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
	"ambit/internal/text/printable"
)

// Each page is a file of templates, between "top" and "bottom" of frame.html, which also holds the menu.
//
//go:embed templates/*.html style.css
var files embed.FS

const loginLifetime = 12 * time.Hour

// A Site has a handler for each page.
type Site struct {
	db      *db.DB
	log     *slog.Logger
	https   bool
	pages   *template.Template
	hashing *semaphore.Weighted // each check of a password takes 64 MiB
}

// New makes the site. https says that browsers reach it only over TLS.
func New(d *db.DB, log *slog.Logger, https bool) *Site {
	pages := template.New("").Funcs(template.FuncMap{
		"line":  printable.Line, // HTML would still let a text reverse or hide a part of itself
		"text":  printable.Exact,
		"ago":   humanize.Time,
		"stamp": func(t time.Time) string { return t.UTC().Format(time.DateTime) },
		"tail":  pathEnd,
		"join":  func(names []string) string { return printable.Line(strings.Join(names, ", ")) },
		"count": func(n int) string { return humanize.Comma(int64(n)) },
	})
	return &Site{d, log, https, template.Must(pages.ParseFS(files, "templates/*.html")), semaphore.NewWeighted(2)}
}

// A view is what a template is given.
type view[T any] struct {
	Title, User string
	Page        T
}

// render writes templates/NAME.html, in which .Page is page.
func render[T any](s *Site, w http.ResponseWriter, r *route.Request, status int, name, title string, page T) error {
	var out bytes.Buffer
	if err := s.pages.ExecuteTemplate(&out, name+".html", view[T]{title, r.User, page}); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, err := out.WriteTo(w)
	return err
}

// A confirmation asks before something that cannot be taken back.
type confirmation struct{ Subject, Effect, Action, Back string }

// missing turns ErrNotFound into a refusal that names what was looked for.
func missing(err error, what string) error {
	if errors.Is(err, db.ErrNotFound) {
		return route.Refuse(hubapi.NotFound, "there is no such %s", what)
	}
	return err
}

// Style serves the style sheet.
func (s *Site) Style(w http.ResponseWriter, r *route.Request) error {
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r.Request, files, "style.css")
	return nil
}

// Refusal tells a browser of a problem.
func (s *Site) Refusal(w http.ResponseWriter, r *route.Request, p hubapi.Problem) error {
	if p.Code != hubapi.Unauthorized {
		return render(s, w, r, p.Code.Status(), "refusal", http.StatusText(p.Code.Status()), p.Message)
	}
	form := loginForm{Next: "/"}
	if r.Method == http.MethodGet {
		form.Next = r.URL.RequestURI()
	}
	return render(s, w, r, p.Code.Status(), "login", "Log in", form)
}

type loginForm struct{ Name, Next, Problem string }

// LoginForm asks for a name and a password.
func (s *Site) LoginForm(w http.ResponseWriter, r *route.Request) error {
	return render(s, w, r, http.StatusOK, "login", "Log in", loginForm{Next: "/"})
}

// LogIn checks the submitted name and password, and sets the login cookie.
func (s *Site) LogIn(w http.ResponseWriter, r *route.Request) error {
	if err := r.ParseForm(); err != nil {
		return fmt.Errorf("%w: %w", route.Refuse(hubapi.BadRequest, "the form cannot be read"), err)
	}
	form := loginForm{
		Name: strings.ToLower(strings.TrimSpace(r.PostForm.Get("name"))), Next: local(r.PostForm.Get("next")),
	}
	if err := s.hashing.Acquire(r.Context(), 1); err != nil {
		return err
	}
	secret, err := s.db.LogIn(r.Context(), form.Name, r.PostForm.Get("password"), time.Now().Add(loginLifetime))
	s.hashing.Release(1)
	if errors.Is(err, db.ErrNotFound) {
		s.log.Warn("a login failed", "from", r.Address) // without the name, which may be a password in the wrong field
		form.Problem = "The name or the password is wrong."
		return render(s, w, r, http.StatusUnauthorized, "login", "Log in", form)
	} else if err != nil {
		return err
	}
	s.log.Info("logged in", "user", form.Name, "from", r.Address)
	s.setCookie(w, secret, int(loginLifetime.Seconds()))
	w.Header().Set("Location", form.Next)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// local keeps a login from leading to another site.
func local(next string) string {
	_, err := url.ParseRequestURI(next)
	if err != nil || next[0] != '/' || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}

// LogOut ends the login, on every replica.
func (s *Site) LogOut(w http.ResponseWriter, r *route.Request) error {
	cookie, err := r.Cookie(route.LoginCookie)
	if err == nil {
		err = s.db.LogOut(r.Context(), cookie.Value)
	}
	if err != nil {
		return err
	}
	s.setCookie(w, "", -1)
	http.Redirect(w, r.Request, "/login", http.StatusSeeOther)
	return nil
}

func (s *Site) setCookie(w http.ResponseWriter, secret string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: route.LoginCookie, Value: secret, Path: "/", MaxAge: seconds,
		HttpOnly: true, Secure: s.https, SameSite: http.SameSiteLaxMode,
	})
}

// link is r's query on another path, with one parameter set or, if value is "", removed.
func link(r *route.Request, path, key, value string) string {
	query := r.URL.Query()
	if query.Del(key); value != "" {
		query.Set(key, value)
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}
