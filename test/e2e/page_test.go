//go:build linux && integration

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// picture writes a PNG file of that size, and returns its name.
func (r *rig) picture(name string, width, height int) string {
	var encoded bytes.Buffer
	check(r.t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, width, height))))
	return r.write(name, encoded.String())
}

func TestThePageFollowsAnAfternoon(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	address, _ := r.ui()
	b := r.browser().open(address).shows("Nothing has run yet", "playpen run --local")
	r.init()
	b.shows("playpen-serve is not running")
	server := r.serve()
	b.lacks("playpen-serve is not running").follow("Machines").shows("playpen invite").
		follow("Workspaces").shows("playpen start")
	m := r.resettable().boot()

	// A run is found, followed as it goes, and cancelled.
	b.follow("Runs")
	r.sh(`cp in.png plot.png; printf 'a,b\n1,"x,y"\n' > table.csv; echo plain > notes.txt; touch z1 z2 z3 z4 z5 z6 z7 z8; mv plot.png zplot.png; curl -m 1 example.org; true`,
		"--label", "task=plots", "--file", r.picture("in.png", 40, 30)).exits(0)
	running := r.sh(`printf '\033[31mred\033[0m\n'; sleep 2; echo later$((6*7)); sleep 600`)
	b.shows("plot.png", "running").follow("printf '\\033[31m").shows("later42")
	const coloured = "document.querySelector('.log .c1').innerText + document.querySelector('.source .number').innerText"
	if got := b.eval(coloured); got != "red2" {
		t.Errorf("the colours are on %q", got)
	}
	b.follow("Cancel…").follow("Go back").shows("running").follow("Cancel…").
		follow("Cancel the run").shows("cancelled", "verifies")
	running.exits(130)
	b.follow("Runs").press("/PLOT.png" + enterKey).until("location.search.includes('q=PLOT.png')").
		lacks("printf '\\033").follow("task=plots")
	b.follow("cp in.png").shows("x,y", "plain", "example.org", "verifies", "never, by Playpen")
	b.until("document.querySelector('.output img').naturalWidth === 40")
	const download = `(await fetch(document.querySelector('.output a[href$="outputs/0"]').href)).text()`
	if got := b.eval(download); got != "plain\n" {
		t.Errorf("the download is %q", got)
	}

	// A workspace is a notebook.
	r.write("shop/report.py", "old = 1\n")
	r.playpen("start", "--on", "box", "--from", "shop", "--label", "by=me", "fix").exits(0)
	b.follow("Workspaces").follow("fix").shows("playpen diff fix")
	r.playpen("cell", "-c", "open('report.py', 'w').write('new = 2\\n'); 6 * 7", "fix").exits(0)
	r.playpen("exec", "--detach", "fix", "sleep", "600").exits(0)
	r.playpen("diff", "fix").exits(0)
	b.shows("42", "Running now", "+new = 2", "playpen apply fix")
	for _, width := range []int{400, 1100} {
		b.call("POST", "/window/rect", map[string]int{"width": width, "height": 800})
		b.until("document.documentElement.scrollWidth <= innerWidth")
	}
	b.follow("Stop…").shows("sleep 600").follow("Stop the workspace").lacks("Running now")

	// The page needs no signing key, and shows the history while the server is down.
	check(t, os.Remove(strings.TrimSuffix(r.home.Keys().PublicKeyFile("signing"), ".pub")+".key"))
	server.signal(syscall.SIGSTOP)
	b.shows("playpen-serve is not running", "42")
	server.signal(syscall.SIGCONT)
	server.stop()
	b.follow("Runs").shows("playpen-serve is not running").follow("cp in.png").shows("verifies")
	r.serve()
	b.lacks("playpen-serve is not running").follow("Machines").shows("idle", "Free memory")

	// A reset says what it costs, and its failure has a next step.
	b.follow("Reset…").shows("the workspace fix, with its files").follow("Reset the machine").shows("being put back")
	m.called().answer("echo the plug is loose >&2; false")
	b.shows("quarantined", "the plug is loose", "playpen-reimage reset box").follow("Reset…").follow("Reset the machine")
	m.called().wipe()
	b.shows("idle", "to golden (forced)")
}

// hostileText runs a script wherever it is taken for HTML.
const hostileText = `"'><img src=x onerror=window.hacked=1><script>window.hacked=1<` + `/script>`

// hostilePage is served from a workspace. It leaves a service worker that reports each address that it sees.
const hostilePage = `
mkdir www; cd www; echo '<title>hostile</title>' > index.html
echo 'self.onfetch = e => e.respondWith(new Response("stolen " + e.request.url))' > worker.js
exec python3 -m http.server 8000`

func TestHostileContentStaysText(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable().boot()
	address, _ := r.ui()
	b := r.browser()
	r.write("site/evil.svg", `<svg xmlns="http://www.w3.org/2000/svg" onload="window.hacked=1"/>`)
	r.write("site/evil.html", hostileText)
	r.write("site/evil.png", hostileText)
	r.write("site/evil.csv", hostileText+",\u202eb\n")
	r.write("site/a", "a\n")
	r.playpen("start", "--on", "box", "--from", "site", "--label", "x"+hostileText[:12]+"="+hostileText, "evil").exits(0)
	code := fmt.Sprintf("text = %q\nimport os, sys\nfor name in os.listdir(): os.rename(name, 'new-' + name)\n"+
		"open(text.replace('/', ''), 'w').write(text); print(text, "+
		"'\\x1b]8;;javascript:1\\x07link \\u202e'); print(text, file=sys.stderr)\n"+
		"type('T', (), {'__repr__': lambda _: text})()", hostileText)
	id := decode[report](r.playpen("cell", "--json", "-c", code, "evil").exits(0)).ID
	r.playpen("exec", "evil", hostileText).wait()
	r.playpen("diff", "evil").exits(0)
	checkIsText := func(page string) {
		t.Helper()
		b.open(address + page).shows("<img src=x")
		const elements = "document.querySelectorAll('main script, main img, main svg, " +
			"main iframe, [onerror], a[href^=javascript]').length"
		got := b.eval("[window.hacked, " + elements + ", document.body.innerText.includes('\u202e')].join()")
		if got != ",0,false" {
			t.Errorf("on %q the text has come alive: %s", page, got)
		}
	}
	for _, page := range []string{"", "?q=" + url.QueryEscape(hostileText), "?since=" + url.QueryEscape(hostileText),
		"runs/" + id, "runs/last", "runs/" + url.PathEscape(hostileText[:40]), "workspaces/evil"} {
		checkIsText(page)
	}
	for place := range 6 {
		for _, kind := range []string{"outputs", "pictures"} {
			const fetch = "fetch(args[0]).then(r => r.ok ? r.headers.get('content-type') " +
				"+ ' ' + r.headers.get('content-disposition') : 'refused')"
			got := b.eval(fetch, fmt.Sprintf("runs/%s/%s/%d", id, kind, place))
			if kind == "pictures" && got != "refused" || kind == "outputs" &&
				!strings.HasPrefix(got, "application/octet-stream attachment") {
				t.Errorf("%s/%d is served as %s", kind, place, got)
			}
		}
	}

	// A hostile page knows the site's host and port, but not its token. Then it leaves a service worker on its own port.
	r.playpen("exec", "--detach", "evil", "sh", "-c", hostilePage).exits(0)
	r.playpen("exec", "evil", "sh", "-c", "until curl -s localhost:8000; do sleep 0.1; done").exits(0)
	port := strconv.Itoa(freePorts(t))
	forward := r.playpen("forward", "evil", port+":8000").shows("127.0.0.1:" + port)
	b.open("http://127.0.0.1:" + port + "/")
	site := must(url.Parse(address))(t)
	const steal = "document.cookie + document.referrer + await fetch(args[0]).then(r => r.text(), () => 'blocked')"
	if got := b.eval(steal, address); got != "blocked" {
		t.Errorf("even with the token, the hostile page gets %q", got)
	}
	// Not even the token would let it press a button.
	b.eval("fetch(args[0], {method: 'POST', mode: 'no-cors'}).catch(() => 0)", address+"workspaces/evil/stop")
	r.playpen("exec", "evil", "true").exits(0)
	b.eval("navigator.serviceWorker.register('worker.js').then(() => navigator.serviceWorker.ready).then(() => 0)")
	forward.signal(os.Interrupt)
	forward.wait()
	later, _ := r.ui("--port", port)
	b.open("http://127.0.0.1:" + port + "/bait").shows("stolen")
	b.open(later).shows("Runs", "Workspaces").lacks("stolen http")

	for name, c := range map[string]struct{ method, address, host, origin string }{
		"no token":       {"GET", "http://" + site.Host + "/", "", ""},
		"a wrong token":  {"GET", "http://" + site.Host + "/" + strings.Repeat("A", 26) + "/", "", ""},
		"another host":   {"GET", address, "rebound.example:" + site.Port(), ""},
		"another origin": {"GET", address, "", "http://127.0.0.1:" + port},
		"no origin":      {"POST", address + "workspaces/evil/stop", "", ""},
	} {
		request := must(http.NewRequest(c.method, c.address, nil))(t)
		if request.Host = c.host; c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		if status, body := fetchPage(t, request); status != http.StatusForbidden || strings.Contains(body, site.Path) {
			t.Errorf("with %s the answer is %d %.100s", name, status, body)
		}
	}

	r.playpen("workspaces", "remove", "evil").exits(0)
	r.start("playpen-reimage", "reset", "box")
	m.called().answer("cat '" + r.path("site/evil.html") + "' >&2; false")
	checkIsText("machines")
}

func fetchPage(t *testing.T, request *http.Request) (status int, body string) {
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

func TestHugeRunsMakeSmallPages(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	address, ui := r.ui()
	script := `cp in.png 0.png; python3 -c "
for i in range(9999): open(f'n{i}', 'w').write('x' * 100)"; yes "$(printf '\033[31ma\033[32mb')" | head -c 67000000; echo the end`
	id := r.sh(script, "--detach", "--workspace", "big", "--file", r.picture("in.png", 9000, 9000)).line()
	b := r.browser().open(address+"runs/"+id).shows("the end", "are not shown", "too large to be shown", "10000 outputs")
	b.follow("More").shows("n1").follow("Check it").shows("verifies").follow("big").shows("All 10000 outputs")
	for _, page := range []string{"runs/" + id, "workspaces/big"} {
		if _, body := fetchPage(t, must(http.NewRequest("GET", address+page, nil))(t)); len(body) > 1<<20 {
			t.Errorf("%s has %d bytes", page, len(body))
		}
	}
	_, log := fetchPage(t, must(http.NewRequest("GET", address+"runs/"+id+"/logs/stdout", nil))(t))
	if len(log) != 67_000_008 {
		t.Errorf("the whole log has %d bytes", len(log))
	}
	status := r.read(filepath.Join("/proc", strconv.Itoa(ui.cmd.Process.Pid), "status"))
	if peak := must(strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1]))(t); peak > 96<<10 {
		t.Errorf("the server took %d KiB", peak)
	}
}
