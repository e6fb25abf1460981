package proxmox

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"playpen/test/pvetest"
)

type (
	knobs = pvetest.State
	fault = pvetest.Fault
)

// A rig is a double and the Guest that names it.
type rig struct {
	*pvetest.Server
	t      *testing.T
	guest  Guest
	timing timing
	ctx    context.Context
	cancel context.CancelFunc
	hook   atomic.Pointer[func(*http.Request) *fault]
}

func newRig(t *testing.T, set func(*knobs)) *rig {
	r := &rig{t: t, timing: timing{poll: time.Millisecond, retry: time.Millisecond, request: time.Minute}}
	r.ctx, r.cancel = context.WithTimeout(t.Context(), time.Minute)
	r.Server = pvetest.New(t, pvetest.Hooks{Request: func(req *http.Request) *fault {
		if hook := r.hook.Load(); hook != nil {
			return (*hook)(req)
		}
		return nil
	}})
	if set != nil {
		r.Set(set)
	}
	r.guest = Guest{URL: r.URL, VMID: 100, Snapshot: "golden", TokenFile: r.TokenFile, Fingerprint: r.Fingerprint}
	return r
}

// on calls hook for the nth request, from 1, whose path has part in it, and returns their count.
func (r *rig) on(part string, hook func(n int) *fault) *atomic.Int32 {
	var n atomic.Int32
	filter := func(req *http.Request) *fault {
		if !strings.Contains(req.URL.Path, part) {
			return nil
		}
		return hook(int(n.Add(1)))
	}
	r.hook.Store(&filter)
	return &n
}

// at changes the state just before the nth such request.
func (r *rig) at(part string, nth int, change func(*knobs)) {
	r.on(part, func(n int) *fault {
		if n == nth {
			r.Set(change)
		}
		return nil
	})
}

func (r *rig) with(operation func(*client, context.Context) error) error {
	c, err := newClient(r.guest, r.timing)
	if err != nil {
		return err
	}
	return operation(c, r.ctx)
}

func (r *rig) reset() error { return r.with((*client).reset) }
func (r *rig) take() error  { return r.with((*client).takeSnapshot) }

func (r *rig) check() (status findings, err error) {
	err = r.with(func(c *client, ctx context.Context) error {
		status, err = c.check(ctx)
		return err
	})
	return status, err
}

func (r *rig) secret() string { return r.Token[strings.LastIndex(r.Token, "=")+1:] }

// resets wants a running guest after exactly these tasks.
func (r *rig) resets(tasks ...string) {
	r.t.Helper()
	if err := r.reset(); err != nil {
		r.t.Fatal(err)
	}
	if got := r.Tasks(); !slices.Equal(got, tasks) || !r.State().Running {
		r.t.Fatalf("tasks %q, running %v; want %q and true", got, r.State().Running, tasks)
	}
}

// fails wants one short printable line with a next step, these parts, and no secret.
func (r *rig) fails(err error, parts ...string) {
	r.t.Helper()
	if err == nil {
		r.t.Fatalf("no error; want %q", parts)
	}
	line := err.Error()
	if strings.Contains(line, r.secret()[:8]) || len(line) > 1000 || strings.ContainsFunc(line, unicode.IsControl) {
		r.t.Errorf("unfit to show: %.1000q", line)
	}
	for _, part := range append(parts, "; ") {
		if !strings.Contains(line, part) {
			r.t.Errorf("%.1000q lacks %q", line, part)
		}
	}
}
