package proxmox

import (
	"net/http"
	"strings"
	"testing"
)

func TestAwkwardReplies(t *testing.T) {
	secret := newRig(t, nil).secret()
	ok := func(body string) fault { return fault{Code: 200, Body: body} }
	const strange = "not that of Proxmox"
	for name, c := range map[string]struct {
		path  string
		reply fault
		want  string
		tries int32
	}{
		"message": {"/rollback", fault{Code: 500, Reason: "no quorum\nsecond line"}, "500 no quorum second line", 1},
		"parameters": {
			"/rollback", fault{Code: 400, Reason: "Bad.", Errors: map[string]string{"b": "y\n", "a": "x"}}, "(a: x) (b: y)", 1,
		},
		"echoed secret":  {"/rollback", fault{Code: 500, Reason: "bad " + secret}, "bad [secret]", 1},
		"secret, cut":    {"/rollback", fault{Code: 500, Reason: strings.Repeat("x", maxWords-20) + secret}, "[secret]", 1},
		"broken header":  {"/rollback", fault{Code: 500, Header: http.Header{"Content-Length": {secret}}}, "no answer", 1},
		"escapes":        {"/rollback", fault{Code: 503, Reason: "a\n\x1b[2Jb"}, "a [2Jb", 1},
		"long words":     {"/rollback", fault{Code: 500, Reason: strings.Repeat("x", 5000)}, "x…", 1},
		"lost POST":      {"/rollback", fault{}, "no answer", 1},
		"node down":      {"/cluster/", fault{Code: 595, Reason: "No route to host"}, "595 No route to host", readTries},
		"redirect":       {"/", fault{Code: 307, Header: http.Header{"Location": {"/elsewhere"}}}, "never followed", 1},
		"web page":       {"/cluster/", ok("<html>"), strange, 1},
		"null":           {"/cluster/", ok(`{"data":null}`), strange, 1},
		"unknown kind":   {"/cluster/", ok(`{"data":[{"vmid":100,"node":"pve1","type":"../x"}]}`), strange, 1},
		"no task ID":     {"/rollback", ok(`{"data":"done"}`), strange, 1},
		"no exit status": {"/tasks/", ok(`{"data":{"status":"stopped"}}`), strange, 1},
		"no such task":   {"/tasks/", fault{Code: 400, Errors: map[string]string{"upid": "no such task"}}, "no such task", 1},
		"huge body":      {"/cluster/", ok(strings.Repeat(" ", maxReply+1)), "over 16 MiB", 1},
		"huge header":    {"/rollback", fault{Code: 500, Reason: strings.Repeat("x", 2*maxHeader)}, "headers exceeded", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			tries := r.on(c.path, func(int) *fault { return &c.reply })
			r.fails(r.reset(), c.want)
			if tries.Load() != c.tries {
				t.Errorf("%d requests; want %d", tries.Load(), c.tries)
			}
		})
	}
}

func TestAWrongSecretIsRefusedOnce(t *testing.T) {
	r := newRig(t, nil)
	r.guest.TokenFile = write(t, r.Token+"0")
	tries := r.on("/", func(int) *fault { return nil })
	r.fails(r.reset(), "401 Authentication failed!", "playpen@pve!reset", "pveum user token list 'playpen@pve'")
	if tries.Load() != 1 {
		t.Errorf("%d requests", tries.Load())
	}
}

// Go never sends loopback through a proxy, so a request would show nothing.
func TestNoProxyIsUsed(t *testing.T) {
	c, err := newClient(newRig(t, nil).guest, defaultTiming)
	if err != nil || c.transport.Proxy != nil {
		t.Fatal("want a client without a proxy:", err)
	}
}

func TestTrust(t *testing.T) {
	r, other := newRig(t, nil), newRig(t, nil)
	bare := strings.ToLower(strings.ReplaceAll(r.Fingerprint, ":", ""))
	for _, pin := range []string{r.Fingerprint, bare, "sha256 Fingerprint=" + r.Fingerprint + "\n"} {
		r.guest.Fingerprint = pin
		if _, err := r.check(); err != nil {
			t.Error(err)
		}
	}
	requests := r.on("/", func(int) *fault { return nil })
	shown := "--fingerprint " + r.Fingerprint + ", or else --ca"
	for _, c := range []struct{ pin, ca, want string }{
		{"", "", shown},
		{other.Fingerprint, "", shown},
		{"", other.CAFile, shown},
		{bare[:40], "", "64 hex digits"},
		{bare, r.CAFile, "keep one"},
		{"", r.TokenFile, "no PEM certificate"},
		{"", r.CAFile + ".absent", "cannot read the CA file"},
	} {
		r.guest.Fingerprint, r.guest.CAFile = c.pin, c.ca
		r.fails(r.reset(), c.want)
	}
	if requests.Load() != 0 {
		t.Error("the token went to a server that is not trusted")
	}
}
