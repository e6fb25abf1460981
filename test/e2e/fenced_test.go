//go:build linux && integration

package e2e

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/job"
)

// hostAtFence is the one address that the machine behind the fence can reach.
const hostAtFence = "10.77.0.1"

// behindFence gives a machine a network whose only link leads to the host's. It returns a function that starts
// playpen-runner there. This thread must be in the host's network, as isolate leaves it.
func behindFence(t *testing.T, m *machine) (do func(args ...string) *process) {
	hosts := namespace(t, "net")
	check(t, unix.Unshare(unix.CLONE_NEWNET))
	machines := namespace(t, "net")
	check(t, shell(fmt.Sprintf(`ip link add out type veth peer name fence netns /proc/%d/fd/%d
		ip addr add 10.77.0.2/24 dev out; ip link set out up; ip link set lo up`, os.Getpid(), hosts.Fd())))
	enter(t, hosts)
	check(t, shell("ip addr add "+hostAtFence+"/24 dev fence; ip link set fence up"))
	return func(args ...string) *process {
		enter(t, machines)
		defer enter(t, hosts)
		return m.do(args...)
	}
}

// siteWithRepository says ok, and has a Debian repository with the packages one, two and three.
func siteWithRepository() http.Handler {
	site := http.NewServeMux()
	serve := func(pattern, content string) {
		site.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		})
	}
	var index string
	for _, name := range []string{"one", "two", "three"} {
		deb := strings.Repeat(name+"\n", 400_000)
		serve("/debian/"+name+".deb", deb)
		index += fmt.Sprintf("Package: %s\nVersion: 1\nArchitecture: all\nFilename: %[1]s.deb\n"+
			"Size: %d\nSHA256: %x\nDescription: %[1]s\n\n", name, len(deb), sha256.Sum256([]byte(deb)))
	}
	serve("/debian/Packages", index)
	serve("/{$}", "ok\n")
	return site
}

// aptDownload has apt keep all of its settings and lists in the job's own folder.
const aptDownload = `set -e; root=$HOME/apt
mkdir -p "$root/etc/apt/apt.conf.d" "$root/etc/apt/preferences.d" "$root/var/lib/apt/lists" "$root/var/cache/apt"
echo 'deb [trusted=yes] http://web.test/debian/ /' > "$root/etc/apt/sources.list"
printf 'Dir "%s"; APT::Sandbox::User "root";\n' "$root" > "$root/conf"
export APT_CONFIG="$root/conf"
apt-get update >&2; apt-get download -o Acquire::Retries=0 one two three >&2; tail -qn1 *.deb; rm *.deb`

func TestFencedMachine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	isolate(t, r, siteWithRepository())
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprintln(w, request.Header.Get("Authorization") == "hunter2")
	}))
	t.Cleanup(api.Close)
	apiPort := strings.TrimPrefix(api.URL, "https://127.0.0.1:")
	r.playpen("init", "--port", strconv.Itoa(r.port), "--listen", "0.0.0.0").exits(0)
	serve := r.command("playpen-serve")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})
	serve.Env = append(serve.Env, "SSL_CERT_FILE="+r.path(r.write("authority.pem", string(authority))))
	start(t, serve).says("serving the share")
	onMachine := behindFence(t, r.join("box"))
	onMachine("--host", hostAtFence, "--allow-unconfined").says("connected to the host")
	sh := func(script, flags string) *process {
		return r.sh(script, append(strings.Fields(flags), "--on", "box")...)
	}

	// Until the host is told of the fence, the machine tries for itself. Only secrets and host ports pass.
	sh(curl("web.test"), "--allow web.test").fails().says("the machine cannot reach it")
	sh(curl("web.test"), "--unconfined --allow web.test").exits(125).says("not fenced")
	sh(curl("localhost:8080"), "--unconfined --host-port 8080").exits(0).prints("ok\n")
	sh(`curl -sS -H "Authorization: $OPERATOR_SECRET" https://127.0.0.1:`+apiPort,
		"--unconfined --secret OPERATOR_SECRET@localhost:"+apiPort+" --host-port "+apiPort).exits(0).prints("true\n")
	sh("echo $OPERATOR_SECRET", "--unconfined --secret OPERATOR_SECRET@web.test").
		exits(0).prints(job.Placeholder("OPERATOR_SECRET") + "\n")

	r.start("playpen-reimage", "setup", "--fenced", "box").exits(0)
	ownPort := "203.0.113.1:" + strconv.Itoa(r.port)
	for _, row := range []struct{ flags, script, reaches, denied string }{
		{"--allow web.test", curl("https://web.test"), "web.test:443", ""},
		{"--allow lan.test:8080", plain("lan.test", 8080), "lan.test:8080", ""},
		{"--allow [fd77::7]:8080", plain("fd77::7", 8080), "[fd77::7]:8080", ""},
		{"--net internet", curl("web.test:8080"), "web.test:8080", ""},
		{"--net internet", curl("--noproxy '*' a.web.test"), "a.web.test:80", ""},
		{"--unconfined --allow web.test", curl("https://web.test"), "web.test:443", ""},
		{"--unconfined --net internet", curl("web.test"), "web.test:80", ""},
		{"", curl("web.test"), "", "web.test:80"},
		{"--allow web.test", curl("web.test:8080"), "", "web.test:8080"},
		{"--net internet", curl("https://lan.test"), "", "lan.test:443"},
		{"--net internet", curl("own.test:8080"), "", "own.test:8080"},
		{"--allow loop.test:8080", curl("loop.test:8080"), "", "loop.test:8080"},
		{"--allow " + ownPort, curl(ownPort), "", ownPort},
		{"--unconfined --allow web.test", curl("lan.test"), "", "lan.test:80"},
	} {
		got := decode[struct {
			limitsResult
			Connections []job.Connection
		}](sh(row.script, row.flags+" --json"))
		var reached, denied string
		for _, c := range got.Connections {
			reached += c.Target + " by " + c.SeenBy
		}
		for _, d := range got.Denied {
			denied += d.Target
		}
		worked := got.Stdout == "ok\n" && reached == row.reaches+" by host"
		failed := got.ExitCode != 0 && got.Stdout == "" && reached == "" && strings.Contains(got.Stderr, "was denied")
		if denied != row.denied || row.denied == "" && !worked || row.denied != "" && !failed {
			t.Errorf("%+v: %+v", row, got)
		}
	}
	sh(curl("--noproxy '*' web.test"), "--unconfined --allow web.test").fails().prints("")
	sh(curl("web.test:81"), "--allow web.test:81").fails().says("web.test:81 is allowed, but the host cannot reach it")
	sh(aptDownload, "--unconfined --allow web.test").exits(0).prints("one\nthree\ntwo\n")

	both := curl("web.test") + "; " + curl("lan.test")
	for _, flags := range [][]string{{"w"}, {"--unconfined", "u"}} {
		r.playpen(append([]string{"start", "--on", "box", "--allow", "web.test"}, flags...)...).exits(0)
		r.playpen("exec", flags[len(flags)-1], "sh", "-c", both).fails().prints("ok\n").says("lan.test:80 was denied")
	}
	r.write("fetch/main.sh", both+"\n")
	r.playpen("publish", "--allow", "web.test", "fetch").exits(0)
	onMachine("run", "--host", hostAtFence, "fetch").fails().prints("ok\n").says("lan.test:80 was denied")
}
