//go:build linux

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/version"
	"playpen/internal/protocol/wire"
	"playpen/test/s3test"
)

type diagnosis struct {
	t        *testing.T
	findings []struct{ Check, Status, Detail, Fix string }
}

func (r *rig) doctor(status int, flags ...string) diagnosis {
	r.t.Helper()
	d := diagnosis{t: r.t}
	doctor := r.playpen(append([]string{"doctor", "--json"}, flags...)...).exits(status)
	d.findings = decode[[]struct{ Check, Status, Detail, Fix string }](doctor)
	for _, f := range d.findings {
		if (f.Fix == "") != (f.Status == "ok") {
			r.t.Errorf("a next step belongs to every warning and fault, and to nothing else: %+v", f)
		}
	}
	return d
}

// finds looks for one finding with all the texts.
func (d diagnosis) finds(status, check string, texts ...string) diagnosis {
	d.t.Helper()
	for _, f := range d.findings {
		if f.Status == status && f.Check == check && !slices.ContainsFunc(texts, func(s string) bool {
			return !strings.Contains(f.Detail+"\n"+f.Fix, s)
		}) {
			return d
		}
	}
	d.t.Errorf("no %s of %s with %q in %+v", status, check, texts, d.findings)
	return d
}

func TestDoctorFromNothingToAWorkingHost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.doctor(1).finds("fault", "config", "not set up", "playpen init")
	if _, err := os.Stat(string(r.home)); err == nil {
		t.Error("it made the host's folder")
	}
	r.init()
	r.doctor(0).finds("warning", "server", "not running").finds("ok", "ports", r.address()).finds("ok", "grants").
		finds("warning", "machines", "invite")
	server := r.serve()
	m := r.join("laptop")
	r.doctor(0).finds("warning", "machine laptop", "not connected")
	m.start("--allow-unconfined")
	r.awaitIdle("laptop")
	r.doctor(0).finds("ok", "server", version.String()).finds("ok", "ports", "answers").
		finds("ok", "machine laptop", "runner "+version.String()+" on linux/")
	r.playpen("doctor").exits(0).shows("its sandbox works").shows("--unconfined")
	r.playpen("init", "--address", "127.0.0.1", "--address", "198.51.100.7", "--listen", "127.0.0.1").exits(0)
	r.doctor(0).finds("warning", "server", "have changed", "restart").finds("warning", "addresses", "198.51.100.7")
	server.stop()
	r.doctor(1).finds("fault", "server", "playpen-serve").finds("warning", "machine laptop", "not checked")
	if left, _ := os.ReadDir(filepath.Join(r.home.Bucket(), "runs")); len(left) > 0 {
		t.Errorf("the probes left %v", left)
	}
}

func TestDoctorNamesEveryFaultAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init(`min_free = "1000TiB"`)
	key := func(name string) string { return filepath.Join(string(r.home.Keys()), name) }
	check(t, os.Chmod(key("signing.key"), 0o640))
	check(t, os.Chmod(r.home.ConfigFile(), 0o666))
	check(t, os.Remove(key("ssh.key")))
	r.write(key("receipt.pub"), r.read(key("signing.pub")))
	r.write(r.home.Ledger(), strings.Repeat("not a database", 100))
	r.write(r.home.Bucket(), "not a folder")
	defer must(net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", r.port+1)))(t).Close()
	r.doctor(1).
		finds("fault", "permissions", "chmod 600 '"+key("signing.key")+"'").
		finds("fault", "permissions", "chmod go-w", "config.toml").
		finds("fault", "keys", "ssh.key is missing").finds("fault", "keys", "receipt.key is not the private half").
		finds("fault", "ports", fmt.Sprint(r.port+1), "in use", "--port").finds("fault", "space", "min_free", "playpen gc").
		finds("fault", "ledger").finds("fault", "bucket")
	r.write(r.home.ConfigFile(), "\nprot = 1\n")
	r.doctor(1).finds("fault", "config", "line 2", "prot").finds("fault", "keys", "ssh.key")
}

func TestDoctorJudgesAnOutsideBucket(t *testing.T) {
	t.Parallel()
	r, lax := newRig(t), s3test.NewLax(t)
	r.init()
	r.useBucket(lax.Settings)
	r.doctor(1).finds("ok", "bucket", lax.Endpoint).finds("fault", "grants", "read with no grant", "anonymous")
	lax.Refuse(func(r *http.Request) (int, string) {
		if !isGrant(r) && r.Header.Get("Authorization") == "" {
			return http.StatusForbidden, ""
		}
		return 0, ""
	})
	r.doctor(1).finds("fault", "grants", "more than write its own bytes", "delete an object", "via_host")
	lax.ViaHost = true
	r.useBucket(lax.Settings)
	r.doctor(0).finds("ok", "grants", "upload to the host")
	credentials := filepath.Join(string(r.home.Keys()), "bucket.credentials")
	check(t, os.Chmod(credentials, 0o644))
	r.doctor(1).finds("fault", "permissions", "bucket.credentials")
	check(t, os.Remove(credentials))
	r.doctor(1).finds("fault", "bucket", "credentials_file")
	r.start("playpen-serve").exits(1).says("credentials_file")
}

func TestDoctorTamesWhatAMachineSaysOfItself(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	awful := "\x1b]0;owned\a\n\u202e" + strings.Repeat("x", 10000)
	for name, about := range map[string]wire.About{
		"old": {},
		"awful": {Release: awful, Platform: awful,
			Limits: job.Enforcement{Memory: job.Kernel, Pids: job.Kernel, CPUs: job.Kernel, Disk: job.Means(awful)}},
	} {
		link := must(uplink.Dial(t.Context(), r.join(name).identity()))(t)
		defer must(link.Control(wire.Hello{Slots: 1, About: about}, func(*uplink.Control, wire.Message) {}))(t).Close()
		r.awaitIdle(name)
	}
	d := r.doctor(0).finds("warning", "machine old", "does not report its version").
		finds("warning", "machine awful", "while the host is").finds("warning", "machine awful", "does not report how")
	for _, shown := range []string{fmt.Sprint(d.findings), strings.ReplaceAll(r.playpen("doctor").line(), "\n", "")} {
		if strings.ContainsAny(shown, "\x1b\a\n\u202e") || strings.Contains(shown, strings.Repeat("x", 50)) {
			t.Errorf("%.2000q", shown)
		}
	}
}
