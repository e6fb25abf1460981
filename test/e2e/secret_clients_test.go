//go:build linux && integration

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/job"
)

const (
	// apiName leads to the test's own server, in the test's own network.
	apiName = "api.example.com"
	withKey = `curl -sS -H "Authorization: Bearer $KEY" `
	// lent is where lendPython puts its Python, in which pythonClient runs testdata/clients.py.
	lent         = "/usr/src"
	pythonClient = "LD_LIBRARY_PATH=" + lent + "/python/lib PYTHONPATH=" + lent + "/packages " +
		lent + "/python/bin/python3 clients.py "
	nodeOptions = `{headers: {Authorization: "Bearer " + process.env.KEY}}`
)

// usualClients has a command for each, which prints "ok" if the server at $URL takes its $KEY.
var usualClients = map[string]string{
	"curl":     withKey + "$URL",
	"urllib":   pythonClient + "urllib",
	"requests": pythonClient + "requests",
	"httpx":    pythonClient + "httpx",
	"openai":   pythonClient + "openai",
	"Go":       "./goclient $URL",
	"Node's https": `node -e 'require("https").get(process.env.URL, ` + nodeOptions +
		`, r => r.pipe(process.stdout))'`,
	"Node's fetch": `node -e 'fetch(process.env.URL, ` + nodeOptions +
		`).then(r => r.text()).then(s => process.stdout.write(s))'`,
	// Git sends a push of over 1 MiB in chunks.
	"git": `set -e; cd $(mktemp -d); remote=https://me:$KEY@${URL#https://}/git/shop; git clone -q $remote first; cd first
		git checkout -q --orphan b$$; echo ok >word; head -c 1200000 /dev/urandom >noise; git add .
		git -c user.name=me -c user.email=me@example.com commit -qm Add; git push -q origin HEAD
		git clone -q --single-branch -b b$$ $remote ../second; cmp noise ../second/noise; cat ../second/word
		git push -q origin :b$$`,
}

// lendPython shows jobs the Python of python/requirements.txt, with its packages. Call it after isolate.
func lendPython(t *testing.T) {
	const where = "import sys, sysconfig; print(sys.base_prefix); print(sysconfig.get_path('purelib'), end='')"
	folders := strings.Split(string(must(exec.Command(fetched(t, "python/bin/python"), "-c", where).Output())(t)), "\n")
	check(t, unix.Mount("tmpfs", lent, "tmpfs", 0, "mode=755"))
	for i, name := range []string{"python", "packages"} {
		check(t, os.Mkdir(filepath.Join(lent, name), 0o755))
		check(t, unix.Mount(folders[i], filepath.Join(lent, name), "", unix.MS_BIND, ""))
	}
}

// serveGit adds an empty repository at /git/shop.
func (a *api) serveGit(r *rig) {
	r.start("git", "init", "-q", "--bare", "repositories/shop").exits(0)
	git := &cgi.Handler{
		Path: must(exec.LookPath("git"))(r.t), Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + r.path("repositories"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"},
	}
	a.HandleFunc("/git/", a.guarded(func(w http.ResponseWriter, request *http.Request) {
		request.TransferEncoding = nil // The handler refuses chunks, though git reads a body of any length.
		git.ServeHTTP(w, request)
	}))
}

func TestSecretWorksInUnchangedClients(t *testing.T) {
	r := newRig(t)
	a := r.trustedAPI()
	a.serveGit(r)
	build := exec.Command("go", "build", "-trimpath", "-o", r.path("sent/goclient"), "./testdata/goclient")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	start(t, build).exits(0)
	r.write("sent/clients.py", string(must(os.ReadFile("testdata/clients.py"))(t)))
	large := noise(1, 24<<20)
	a.HandleFunc("/large", a.guarded(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, large) }))
	a.HandleFunc("/unknown", func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprintln(w, request.Header.Get("Authorization") == "Bearer "+job.Placeholder("KEY"))
	})

	isolate(t, r, a)
	lendPython(t)
	r.write("hosts", zone+"203.0.113.7 "+apiName+"\n")
	model := httptest.NewServer(a)
	defer model.Close()
	r.init()
	r.serve()
	r.join("laptop").start()
	r = r.with("KEY=" + a.value())
	secret := []string{"--secret", "KEY@" + apiName, "--env", "URL=https://" + apiName}
	b := r.startBox(append(secret, "--from", "sent", "--allow", "web.test", "--host-port", portOf(model))...)
	in := func(t *testing.T) box { return box{r.in(t), b.name} }

	for name, command := range usualClients {
		t.Run(name, func(t *testing.T) {
			in(t).do(command).exits(0).prints("ok\n")
			in(t).do("unset https_proxy HTTPS_PROXY http_proxy HTTP_PROXY; " + command).exits(0).prints("ok\n")
		})
	}
	t.Run("a model on a host port", func(t *testing.T) {
		// The secret is not put into requests to a host port, so the job is told this server's key.
		url := "URL=http://localhost:" + portOf(model) + "; "
		in(t).do(url + withKey + "$URL").exits(0).prints("wrong key\n")
		for _, name := range []string{"openai", "Node's fetch", "Go"} {
			in(t).do(url + "KEY=" + a.value() + "; " + usualClients[name]).exits(0).prints("ok\n")
		}
	})
	t.Run("redirects", func(t *testing.T) {
		follow := withKey + "--location-trusted $URL/redirect?to="
		in(t).do(follow + "/").exits(0).prints("ok\n")
		in(t).do(follow + "http://" + apiName + "/unknown").exits(0).prints("true\n")
		in(t).do(follow + "https://web.test/unknown -k").exits(0).prints("true\n")
		in(t).do(follow + "https://lan.test/").fails().says("lan.test:443 was denied")
	})
	t.Run("large bodies", func(t *testing.T) {
		digest := fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(large)))
		in(t).do(withKey + "$URL/large | tee /tmp/large | sha256sum; " + withKey + "-T /tmp/large $URL/digest; " +
			withKey + "-T - $URL/digest </tmp/large").exits(0).prints(digest + digest + digest)
		in(t).do("curl -sS -H Expect: -T /tmp/large $URL/digest").prints("wrong key\n")
	})
	t.Run("a container", func(t *testing.T) {
		r := r.in(t)
		r.addBusybox("small", "")
		r.sh("./goclient $URL; https_proxy= HTTPS_PROXY= ./goclient $URL",
			append(secret, "--container", "small", "--file", r.path("sent/goclient"))...).exits(0).prints("ok\nok\n")
	})
	t.Run("a certificate for another name", func(t *testing.T) {
		r.in(t).sh(withKey+"https://web.test/", "--secret", "KEY@web.test").
			shows("the certificate of web.test:443 is not trusted")
	})
}
