//go:build linux && integration

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const zone = "203.0.113.7 web.test a.web.test\n192.168.77.7 lan.test\n203.0.113.1 own.test\n127.0.0.1 loop.test\n"

func shell(script string) error {
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// listen serves the test's web site in this thread's network namespace, and HTTPS on 443.
func listen(t *testing.T, site http.Handler, ports ...string) error {
	for _, port := range ports {
		l, err := net.Listen("tcp", ":"+port)
		if err != nil {
			return err
		}
		server := &httptest.Server{Listener: l, Config: &http.Server{Handler: site}}
		if t.Cleanup(server.Close); port == "443" {
			server.StartTLS()
		} else {
			server.Start()
		}
	}
	return nil
}

// isolate gives what this goroutine starts a network of its own, with one neighbour
// that has a public and a private address. Both serve site. The thread dies with the test.
func isolate(t *testing.T, r *rig, site http.Handler) {
	runtime.LockOSThread()
	check(t, unix.Unshare(unix.CLONE_NEWNET|unix.CLONE_NEWNS))
	check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(t, unix.Mount(r.path(r.write("hosts", zone)), "/etc/hosts", "", unix.MS_BIND, ""))
	near, ready := unix.Gettid(), make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = shell(fmt.Sprintf(`ip link add far type veth peer name near netns %d; ip link set far up
				ip addr add 203.0.113.7/24 dev far; ip addr add 192.168.77.7/24 dev far; ip addr add fd77::7/64 dev far nodad`,
				near))
		}
		if err == nil {
			err = listen(t, site, "80", "443", "8080")
		}
		ready <- err
	}()
	check(t, <-ready)
	check(t, shell(`ip link set lo up; ip link set near up
		ip addr add 203.0.113.1/24 dev near; ip addr add 192.168.77.1/24 dev near; ip addr add fd77::1/64 dev near nodad`))
	check(t, listen(t, site, "8080"))
}

func curl(args string) string { return "curl -sSk " + args }

// plain is a client that knows of no proxy.
func plain(host string, port int) string {
	return fmt.Sprintf(`python3 -c 'import socket; s = socket.create_connection(("%s", %d)); s.send(b"GET / HTTP/1.0\r\n\r\n"); print(s.makefile().read()[-3:], end="")'`, host, port)
}

func TestNetwork(t *testing.T) {
	asRootAndUser(t, func(t *testing.T, r *rig, _ bool) {
		wheel := r.read(r.wheel("tiny", "1.0"))
		isolate(t, r, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			switch path := request.URL.Path; {
			case strings.HasSuffix(path, ".whl"):
				fmt.Fprint(w, wheel)
			case path == "/tiny/":
				fmt.Fprint(w, `<!DOCTYPE html><a href="tiny-1.0-py3-none-any.whl">tiny</a>`)
			case path == "/away":
				http.Redirect(w, request, "http://lan.test/", http.StatusFound)
			case request.Method == http.MethodPost:
				_, _ = io.Copy(w, request.Body)
			default:
				fmt.Fprint(w, "ok\n")
			}
		}))
		r.init()
		r.serve()
		r.join("laptop").start()
		for name, row := range map[string]struct{ flags, script, denied, flag string }{
			"curl with no network":       {"", curl("http://web.test/"), "web.test:80", "web.test"},
			"a look-up with no network":  {"", plain("web.test", 80), "web.test", "web.test"},
			"an address with no network": {"", plain("192.168.77.7", 8080), "192.168.77.7:8080", "192.168.77.7:8080"},
			"curl":                       {"--allow web.test", curl("https://web.test/"), "", ""},
			"curl with a chunked body": {"--allow web.test", "echo ok | " + curl("-T - -X POST http://web.test/x"), "",
				""},
			"requests": {"--allow web.test:8080",
				`python3 -c 'import requests; print(requests.get("http://web.test:8080").text, end="")'`, "", ""},
			"pip": {"--allow web.test --workspace w",
				"pip install -q --trusted-host web.test -i http://web.test tiny && tiny", "", ""},
			"Node's fetch under a wildcard": {"--allow *.web.test",
				`node -e 'fetch("http://a.web.test").then(r => r.text()).then(s => process.stdout.write(s))'`, "", ""},
			"another port":                 {"--allow web.test", curl("web.test:8080"), "web.test:8080", "web.test:8080"},
			"a redirect elsewhere":         {"--allow web.test", curl("-L web.test/away"), "lan.test:80", "lan.test"},
			"a plain client to the LAN":    {"--allow 192.168.77.7:8080", plain("192.168.77.7", 8080), "", ""},
			"a plain client by name":       {"--allow lan.test:8080", plain("lan.test", 8080), "", ""},
			"a plain client over IPv6":     {"--allow [fd77::7]:8080", plain("fd77::7", 8080), "", ""},
			"the machine's loopback":       {"--allow localhost:8080", curl("localhost:8080"), "", ""},
			"the proxy's own port allowed": {"--allow localhost:888 --allow web.test", curl("web.test"), "", ""},
			"a plain client to another host": {"--allow 192.168.77.7:8080", plain("203.0.113.7", 8080), "203.0.113.7:8080",
				"203.0.113.7:8080"},
			"the internet":               {"--net internet", curl("web.test:8080"), "", ""},
			"the internet with no proxy": {"--net internet", curl("--noproxy '*' https://web.test"), "", ""},
			"a name on the LAN":          {"--net internet", curl("https://lan.test"), "lan.test:443", "lan.test"},
			"the LAN with no proxy": {"--net internet", curl("--noproxy '*' 192.168.77.7"), "192.168.77.7:80",
				"192.168.77.7"},
			"a name for loopback":          {"--net internet", curl("loop.test:8080"), "loop.test:8080", "127.0.0.1:8080"},
			"the machine's public address": {"--net internet", curl("own.test:8080"), "own.test:8080", "own.test:8080"},
		} {
			t.Run(name, func(t *testing.T) {
				got := decode[limitsResult](r.in(t).sh(row.script, append(strings.Fields(row.flags), "--json")...))
				if row.denied == "" {
					if got.Stdout != "ok\n" || len(got.Denied) > 0 {
						t.Errorf("%+v", got)
					}
				} else if got.ExitCode == 0 || got.Stdout != "" || len(got.Denied) != 1 || got.Denied[0].Target != row.denied ||
					!strings.Contains(got.Denied[0].Message, "add --allow "+row.flag) ||
					!strings.Contains(got.Stderr, got.Denied[0].Message) {
					t.Errorf("%+v", got)
				}
			})
		}
		r.sh("tiny", "--workspace", "w").exits(0).prints("ok\n")
		r.sh(curl("web.test:81"), "--allow", "web.test:81").fails().
			says("web.test:81 is allowed, but the machine cannot reach it")
	})
}
