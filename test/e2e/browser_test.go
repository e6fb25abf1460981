//go:build linux && integration

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The keys of WebDriver.
const (
	tabKey   = "\ue004"
	enterKey = "\ue007"
)

// A browser is Chromium, driven through ChromeDriver.
type browser struct {
	t       *testing.T
	session string
}

func (r *rig) browser() *browser {
	t, port := r.t, freePorts(r.t)
	r.start("chromedriver", fmt.Sprint("--port=", port)).shows("started successfully")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--window-size=1100,800",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	options := map[string]any{"binary": must(exec.LookPath("chromium"))(t), "args": args}
	b := &browser{t: t, session: fmt.Sprintf("http://127.0.0.1:%d/session", port)}
	wanted := map[string]any{"alwaysMatch": map[string]any{"goog:chromeOptions": options}}
	created := b.call("POST", "", map[string]any{"capabilities": wanted})
	b.session += "/" + created.(map[string]any)["sessionId"].(string)
	t.Cleanup(func() { b.call("DELETE", "", struct{}{}) })
	return b
}

func (b *browser) call(method, path string, body any) any {
	b.t.Helper()
	request := must(http.NewRequest(method, b.session+path, bytes.NewReader(must(json.Marshal(body))(b.t))))(b.t)
	response, err := http.DefaultClient.Do(request)
	check(b.t, err)
	defer response.Body.Close()
	var answer struct{ Value any }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s %v: %.600v, %v", path, body, answer.Value, err)
	}
	return answer.Value
}

func (b *browser) open(address string) *browser {
	b.t.Helper()
	b.call("POST", "/url", map[string]string{"url": address})
	return b
}

// eval returns the value of an expression, which may use await, as text.
func (b *browser) eval(expression string, args ...any) string {
	b.t.Helper()
	script := "return (async (...args) => (" + expression + "))(...arguments)"
	return fmt.Sprint(b.call("POST", "/execute/sync", map[string]any{"script": script, "args": append([]any{}, args...)}))
}

// until waits, without loading the page again, for an expression to be true.
func (b *browser) until(expression string, args ...any) *browser {
	b.t.Helper()
	eventually(b.t, fmt.Sprint("the page has ", expression, args),
		func() bool { return b.eval(expression, args...) == "true" })
	return b
}

func (b *browser) shows(texts ...string) *browser {
	b.t.Helper()
	for _, text := range texts {
		b.until("document.body?.innerText.includes(args[0])", text)
	}
	return b
}

func (b *browser) lacks(text string) *browser {
	b.t.Helper()
	return b.until("!document.body.innerText.includes(args[0])", text)
}

func (b *browser) press(keys string) *browser {
	b.t.Helper()
	var actions []map[string]string
	for _, key := range keys {
		actions = append(actions, map[string]string{"type": "keyDown", "value": string(key)},
			map[string]string{"type": "keyUp", "value": string(key)})
	}
	keyboard := map[string]any{"type": "key", "id": "keys", "actions": actions}
	b.call("POST", "/actions", map[string]any{"actions": []any{keyboard}})
	return b
}

// follow reaches the first link or button with that text by the keyboard alone, presses it, and waits
// for the next page.
func (b *browser) follow(text string) *browser {
	b.t.Helper()
	b.shows(text).eval("window.isOld = true")
	for range 200 {
		focused := b.eval("document.activeElement.matches('a, button') && document.activeElement.innerText")
		if strings.Contains(focused, text) {
			return b.press(enterKey).until("!window.isOld && document.readyState === 'complete'")
		}
		b.press(tabKey)
	}
	b.t.Fatalf("the keyboard does not reach %q", text)
	return b
}

// ui starts `playpen ui`, and returns its address.
func (r *rig) ui(flags ...string) (address string, _ *process) {
	r.t.Helper()
	p := r.playpen(append([]string{"ui", "--no-open"}, flags...)...).shows("\n")
	return strings.TrimSpace(p.stdout.String()), p
}
