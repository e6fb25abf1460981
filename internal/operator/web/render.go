package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// statusTimeout is how long a page waits for playpen-serve before it counts as down.
const statusTimeout = 3 * time.Second

// A view fills in a page for a request.
type view func(*http.Request, *page) error

// A page is what the template layout is given.
type page struct {
	// Template names the one that shows Data. Section is the entry of the menu that it belongs to.
	Template, Title, Section string
	Data                     any
	// Settled says that Data will not change, so that the browser asks only for the state of the server.
	Settled bool
	// GoTo, if set, is where the browser is sent in place of a page.
	GoTo string

	Base string
	Body template.HTML
	// SetUp says that this computer is a host, and Down that machines cannot reach it now.
	SetUp, Down bool
	status      hostapi.Status
}

// A notFound is the error for an address that leads to nothing.
type notFound struct{ error }

func (s *Site) render(w http.ResponseWriter, r *http.Request, fill view) {
	done := s.takeTurn(r)
	if done == nil {
		return
	}
	body, status := s.makePage(w, r, fill)
	done()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func (s *Site) makePage(w http.ResponseWriter, r *http.Request, fill view) (_ []byte, status int) {
	p := &page{Base: s.base(), SetUp: s.client.Home.Exists(), Template: "welcome", Title: "Welcome"}
	ctx, cancel := context.WithTimeout(r.Context(), statusTimeout)
	defer cancel()
	var err error
	p.status, err = s.client.Socket.Status(ctx)
	p.Down, status = err != nil, http.StatusOK
	if p.SetUp {
		if err := fill(r, p); err != nil {
			p.Template, p.Title, p.Data, p.Settled = "problem", "Problem", err.Error(), r.Method == http.MethodPost
			status = map[bool]int{true: http.StatusNotFound, false: http.StatusConflict}[errors.As(err, new(notFound))]
		}
	}
	if p.GoTo != "" && status == http.StatusOK {
		w.Header().Set("Location", p.Base+p.GoTo)
		return nil, http.StatusSeeOther
	}
	var body, whole bytes.Buffer
	err = s.pages.ExecuteTemplate(&body, p.Template, p.Data)
	p.Body = template.HTML(body.String()) // The template has escaped all that is in it.
	if err := cmp.Or(err, s.pages.ExecuteTemplate(&whole, "layout", p)); err != nil {
		return []byte(template.HTMLEscapeString(err.Error())), http.StatusInternalServerError
	}
	return whole.Bytes(), status
}

// blank is the page that a Settled one asks for.
func (s *Site) blank(_ *http.Request, p *page) error {
	p.Template = "blank"
	return nil
}

func (s *Site) missing(*http.Request, *page) error {
	return notFound{errors.New("there is no such page")}
}

// helpers are the templates' functions.
var helpers = template.FuncMap{
	// line shows what would hide or reorder text as escapes. Every name and message from elsewhere goes through it.
	"line":  text.Line,
	"size":  text.Size,
	"count": text.Count,
	"quote": text.Quote,
	"clock": func(t time.Time) string {
		if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
			return t.Format(time.TimeOnly)
		}
		return t.Format("2006-01-02 15:04")
	},
	"words":   func(state job.State) string { return strings.ReplaceAll(string(state), "_", " ") },
	"summary": client.Summarise,
	// prose splits a message at its backticks, so that every second part is a command.
	"prose": func(message string) []string { return strings.Split(text.Line(message), "`") },
	// first keeps a hostile list short.
	"first": func(list any) any {
		v := reflect.ValueOf(list)
		return v.Slice(0, min(v.Len(), 50)).Interface()
	},
	"odd": func(n int) bool { return n%2 == 1 },
}

// withParameter returns the query of a request with one parameter changed, or removed if value is empty.
func withParameter(r *http.Request, name, value string) template.URL {
	query := url.Values{}
	for other, values := range r.URL.Query() {
		if other != name && values[0] != "" {
			query[other] = values
		}
	}
	if value != "" {
		query.Set(name, value)
	}
	return template.URL(strings.TrimPrefix(r.URL.EscapedPath(), "/") + "?" + query.Encode())
}
