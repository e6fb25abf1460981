//go:build linux

package main

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"

	"playpen/internal/protocol/text"
)

// authorityFile has the certificate of the server that stands for a secret's.
const authorityFile = "authority.pem"

// startBoth starts two workspaces that reach a port on loopback: "direct" by itself, and "relayed" through the host,
// with those further flags. It returns the function that removes them.
func (b *bench) startBoth(port string, flags ...string) (remove func()) {
	b.do("playpen", "start", "--allow", "localhost:"+port, "direct")
	b.do("playpen", append(append([]string{"start", "--host-port", port}, flags...), "relayed")...)
	return func() {
		b.do("playpen", "workspaces", "remove", "direct")
		b.do("playpen", "workspaces", "remove", "relayed")
	}
}

func portOf(server *httptest.Server) string {
	return strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
}

// download has curl fetch over HTTPS, as jobs do. The host passes a fenced machine's bytes on as it does a host port's.
func (b *bench) download() {
	block := make([]byte, 1<<20)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(b.size))
		for range b.size >> 20 {
			_, _ = w.Write(block) // The size that curl reports is checked.
		}
	}))
	defer server.Close()
	defer b.startBoth(portOf(server))()
	fetch := func(workspace string) func() {
		return func() {
			got := b.do("playpen", "exec", workspace, "curl", "-sSk", "-o", "/dev/null", "-w", "%{size_download}", server.URL)
			if got != fmt.Sprint(b.size) {
				check(fmt.Errorf("curl got %s bytes in the workspace %s", got, workspace))
			}
		}
	}
	compare("Download "+text.Size(b.size)+" through the host", b.rounds, rest,
		racer{do: fetch("relayed")}, racer{name: "The machine's own connection", do: fetch("direct")})
}

// timeRequests prints the median time of the requests on one connection, in nanoseconds.
const timeRequests = `import http.client, os, ssl, statistics, sys, time
port, count = map(int, sys.argv[1:])
connection = http.client.HTTPSConnection("127.0.0.1", port, context=ssl._create_unverified_context())
headers, times = {"Authorization": "Bearer " + os.environ["BENCH_KEY"]}, []
for _ in range(1 + count):
    began = time.perf_counter_ns()
    connection.request("GET", "/", headers=headers)
    answer = connection.getresponse().read()
    times.append(time.perf_counter_ns() - began)
    assert answer.startswith(b"welcome"), answer
print(statistics.median_low(times[1:]))`

// secret compares a request whose key the host puts in with one whose key the job holds itself.
func (b *bench) secret() {
	const key = "sk-the-key-of-the-benchmark"
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+key {
			fmt.Fprint(w, "welcome", strings.Repeat(".", 1000))
		}
	}))
	defer server.Close()
	write(authorityFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	check(os.Setenv("BENCH_KEY", key))
	port := portOf(server)
	defer b.startBoth(port, "--secret", "BENCH_KEY@localhost:"+port)()
	median := func(exec ...string) time.Duration {
		exec = append(exec, "python3", "-c", timeRequests, port, fmt.Sprint(200*b.rounds))
		return time.Duration(must(strconv.Atoi(strings.TrimSpace(b.do("playpen", exec...)))))
	}
	with, without := median("exec", "relayed"), median("exec", "direct", "env", "BENCH_KEY="+key)
	added := 1000 * (with - without).Seconds()
	b.note("A request on an open connection takes %.2f ms with a secret, and %.2f ms with the key itself. "+
		"The secret adds %.2f ms.", 1000*with.Seconds(), 1000*without.Seconds(), added)
}
