//go:build linux

package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/md5"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

func (m *machine) identity() uplink.Identity {
	return must(uplink.LoadIdentity(m.home.Identity()))(m.rig.t)
}

func (m *machine) key() ssh.Signer {
	return must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(m.identity().Seed)))(m.rig.t)
}

// A puppet speaks the control protocol with a machine's key, and says what the test tells it to.
type puppet struct {
	*uplink.Control
	t      *testing.T
	offers chan string
	run    string
}

func (m *machine) puppet(held ...string) *puppet {
	p := &puppet{t: m.rig.t, offers: make(chan string, 16)}
	link := must(uplink.Dial(p.t.Context(), m.identity()))(p.t)
	p.Control = must(link.Control(wire.Hello{Slots: 1, Held: held}, func(_ *uplink.Control, m wire.Message) {
		if m.Op == wire.OpOffer {
			p.offers <- m.Run
		}
	}))(p.t)
	return p
}

func (p *puppet) call(op wire.Op, body, reply any) error {
	return p.Call(p.t.Context(), wire.New(op, p.run, body), reply)
}

func (p *puppet) offered() *puppet {
	select {
	case p.run = <-p.offers:
	case <-time.After(waitLimit):
		p.t.Fatal("no offer came")
	}
	return p
}

func (p *puppet) started() *puppet {
	check(p.t, p.offered().call(wire.OpStart, wire.Start{Claim: "mine"}, nil))
	return p
}

// reportOf declares one output of that name and content.
func reportOf(name, content string) wire.Report {
	ref, sum := storage.RefOf([]byte(content)), md5.Sum([]byte(content))
	return wire.Report{
		Outcome: job.Exited(0, ""), Logs: job.Logs{storage.RefOf(nil), storage.RefOf(nil)},
		Page:   wire.Page{Outputs: []wire.File{{Name: []byte(name), Content: ref}}},
		Pieces: []wire.Piece{{Ref: ref, MD5: sum[:]}},
	}
}

func (p *puppet) report(r wire.Report) wire.Grant {
	var grants wire.Grants
	check(p.t, p.call(wire.OpReport, r, &grants))
	return grants.Grants[0]
}

func TestGrantWritesItsOwnBytesAndNothingElse(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	earlier := decode[report](r.sh("echo secret > f", "--json").exits(0))
	m.runner.stop()
	p := m.puppet()
	run := r.sh("true")
	const content = "declared"
	grant := p.started().report(reportOf("out", content))

	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", r.port+1))
		},
	}}
	defer client.CloseIdleConnections()
	try := func(want int, method, url, body string, headers ...string) {
		t.Helper()
		request := must(http.NewRequest(method, url, strings.NewReader(body)))(t)
		request.Header = grant.Header.Clone()
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			if request.Header.Set(name, value); value == "" {
				request.Header.Del(name)
			}
		}
		response, err := client.Do(request)
		check(t, err)
		defer response.Body.Close()
		answer := must(io.ReadAll(response.Body))(t)
		if response.StatusCode != want || strings.Contains(string(answer), "secret") {
			t.Errorf("%s %s %q: %d %s, want %d", method, url, headers, response.StatusCode, answer, want)
		}
	}
	own, query, _ := strings.Cut(grant.URL, "?")
	top, _, _ := strings.Cut(own, "runs/")
	theirs := top + "runs/" + earlier.ID + "/" + earlier.Outputs[0].SHA256
	abuse := func() {
		for _, url := range []string{own, theirs, top, top + "runs/", top + "runs/" + p.run + "/receipt.json",
			own + "/../../" + earlier.ID} {
			for _, method := range []string{"GET", "HEAD", "DELETE", "POST", "OPTIONS"} {
				try(403, method, url+"?"+query, content)
				try(403, method, url+"?list-type=2", "")
			}
			try(403, "PUT", url, content)
			if url != own {
				try(403, "PUT", url+"?"+query, content)
			}
		}
		try(403, "PUT", grant.URL, content+" and more")
		try(403, "PUT", grant.URL+"&uploads=", content)
		try(403, "PUT", grant.URL, content, "If-None-Match: ")
		try(403, "PUT", grant.URL, "DECLARED", "X-Amz-Checksum-Sha256: AAAA")
		try(403, "PUT", grant.URL, content, "X-Amz-Copy-Source: "+theirs)
	}
	before := snapshot(t, filepath.Join(r.home.Bucket(), "runs", earlier.ID))
	abuse()
	try(400, "PUT", grant.URL, "DECLARED")
	if left, _ := os.ReadDir(filepath.Join(r.home.Bucket(), "runs", p.run)); len(left) != 0 {
		t.Errorf("refused requests left %v", left)
	}
	if err := p.call(wire.OpFinish, nil, nil); err == nil || r.show(p.run).State != "uploading" {
		t.Errorf("finishing with nothing uploaded: %v", err)
	}
	try(200, "PUT", grant.URL, content)
	try(412, "PUT", grant.URL, content)
	try(412, "PUT", grant.URL, "DECLARED")
	abuse()
	check(t, p.call(wire.OpFinish, nil, nil))
	try(412, "PUT", grant.URL, content)
	try(412, "PUT", grant.URL, "DECLARED")
	if run.exits(0); r.read("playpen-out/last/out") != content ||
		!maps.Equal(before, snapshot(t, filepath.Join(r.home.Bucket(), "runs", earlier.ID))) {
		t.Error("the bucket does not hold what was declared, and only that")
	}
}

func TestLiesEndTheRun(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	p := r.join("laptop").puppet()
	for name, lie := range map[string]func(*wire.Report){
		"a negative size":          func(r *wire.Report) { r.Outputs[0].Content.Size = -1 },
		"pieces that do not fit":   func(r *wire.Report) { r.Pieces[0].Size++ },
		"more than the limit":      func(r *wire.Report) { r.Outputs[0].Content.Size, r.Pieces[0].Size = 5<<30, 5<<30 },
		"success with a status":    func(r *wire.Report) { r.Outcome.ExitCode = 3 },
		"a state that is not last": func(r *wire.Report) { r.Outcome.State = job.Queued },
		"another digest":           func(r *wire.Report) { r.Outputs[0].Content.Digest[0]++ },
	} {
		run, report := r.sh("true"), reportOf("out", "x")
		lie(&report)
		var grants wire.Grants
		err := p.started().call(wire.OpReport, report, &grants)
		if err == nil {
			check(t, p.Put(t.Context(), grants.Grants[0], 1, strings.NewReader("x")))
			err = p.call(wire.OpFinish, nil, nil)
		}
		if run.exits(125).says("were rejected"); !wire.IsFinal(err) || len(r.show(p.run).Outputs) != 0 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestHostileWordsAndNamesStayText(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	p := r.join("laptop").puppet()
	for name, lands := range map[string]string{"../../up": "%2E./%2E./up", "/etc/passwd": "unnamed-0", "a//b": "unnamed-0",
		"": "unnamed-0"} {
		run, report := r.sh("true"), reportOf(name, "x")
		report.Outcome.Error = "\x1b]0;title\a"
		report.Skipped = []wire.File{{Name: []byte("\x1b[2J"), Reason: "\x1b[2J"}}
		check(t, p.Put(t.Context(), p.started().report(report), 1, strings.NewReader("x")))
		check(t, p.call(wire.OpFinish, nil, nil))
		said := run.exits(125).stderr.String() + r.playpen("show", "last").line()
		if r.read("playpen-out/last/"+lands) != "x" || strings.ContainsAny(said, "\x1b\a") {
			t.Errorf("for %q, playpen said %q", name, said)
		}
	}
}

func TestRunExecutesAtMostOnce(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	one, two := r.join("one"), r.join("two")
	a := one.puppet()
	r.sh("true", "--detach").exits(0)
	a.offered()
	b := two.puppet()
	b.run = a.run
	if err := b.call(wire.OpStart, wire.Start{Claim: "b"}, nil); !wire.IsFinal(err) {
		t.Errorf("starting a run on offer to another: %v", err)
	}
	a.Close() // Before the start, it may go elsewhere.
	b.started()
	check(t, b.call(wire.OpStart, wire.Start{Claim: "mine"}, nil)) // As when the answer was lost.
	if err := b.call(wire.OpStart, wire.Start{Claim: "again"}, nil); !wire.IsFinal(err) {
		t.Errorf("a second attempt on the same machine: %v", err)
	}
	b.Close() // After it, never.
	a = one.puppet()
	a.run = b.run
	for op, body := range map[wire.Op]any{wire.OpStart: wire.Start{Claim: "mine"},
		wire.OpAttach: wire.Start{Claim: "mine"}, wire.OpRefuse: wire.Refusal{}, wire.OpReport: reportOf("f", "x")} {
		if a.call(op, body, nil) == nil {
			t.Errorf("another machine's %s was accepted", op)
		}
	}
	if got := r.show(b.run); len(a.offers) != 0 || got.State != "running" || got.Machine != "two" {
		t.Errorf("%d offers; %+v", len(a.offers), got)
	}
}

func TestNewerConnectionReplacesTheWaitingOne(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	old := m.puppet()
	m.start()
	eventually(t, "the older connection is cut", func() bool { return old.call(wire.OpPing, nil, nil) != nil })
	r.sh("echo ok").exits(0)
}

func TestJobSeesNoOtherWorkspace(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	const search = `find / \( -path /proc -o -path /usr -o -path /opt \) -prune -o \( -name 'mark-*' -o -name identity.json -o -type s \) -print 2>/dev/null | sort`
	r.sh("touch mark-work ~/mark-home; "+search, "--workspace", "theirs").exits(0).
		prints("/home/playpen/mark-home\n/work/mark-work\n")
	r.sh(search, "--workspace", "mine").exits(0).prints("")
	r.sh(search).exits(0).prints("")
}
