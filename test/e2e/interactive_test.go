//go:build linux

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// A sitting is `playpen shell` on a terminal, at which the test types. All that the terminal gets is in its stdout.
type sitting struct {
	*process
	master, terminal *os.File
	before           *unix.Termios
	// seen is how much of the output earlier calls of sees have used up.
	seen int
}

func (r *rig) sitDown(args ...string) *sitting {
	r.t.Helper()
	s := &sitting{}
	s.master, s.terminal = newTerminal(r.t)
	r.t.Cleanup(func() { s.terminal.Close() })
	s.before = must(unix.IoctlGetTermios(int(s.terminal.Fd()), unix.TCGETS))(r.t)
	check(r.t, unix.IoctlSetWinsize(int(s.master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 30, Col: 200}))
	cmd := r.command("playpen", append([]string{"shell"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.terminal, s.terminal, s.terminal
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	cmd.Env = append(cmd.Env, "TERM=xterm-exotic")
	s.process = start(r.t, cmd)
	go func() { _, _ = io.Copy(&s.stdout, s.master) }()
	return s
}

// atPrompt returns a sitting whose shell has shown its prompt.
func (r *rig) atPrompt(args ...string) *sitting {
	r.t.Helper()
	return r.sitDown(args...).sees(`[$#] $`)
}

func (s *sitting) types(keys string) *sitting {
	must(s.master.WriteString(keys))(s.t)
	return s
}

// sees waits for output that matches, after that which was seen last.
func (s *sitting) sees(pattern string) *sitting {
	s.t.Helper()
	wanted := regexp.MustCompile(pattern)
	eventually(s.t, "the terminal shows "+pattern, func() bool {
		at := wanted.FindStringIndex(s.stdout.String()[s.seen:])
		if at != nil {
			s.seen += at[1]
		}
		return at != nil
	})
	return s
}

// does types a line, and waits until the shell has run it.
func (s *sitting) does(line string) *sitting {
	s.t.Helper()
	return s.types(line + " echo do''ne\r").sees(`done\r\n`)
}

func (s *sitting) resize(rows, columns uint16) {
	check(s.t, unix.IoctlSetWinsize(int(s.master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
}

// leaves waits for that exit status, checks the terminal's settings and input, and returns all that it got.
func (s *sitting) leaves(status int) string {
	s.t.Helper()
	s.exits(status)
	fd := int(s.terminal.Fd())
	if after := must(unix.IoctlGetTermios(fd, unix.TCGETS))(s.t); *after != *s.before {
		s.t.Errorf("the terminal's settings are %+v, and were %+v", after, s.before)
	}
	s.types("<end>\n").sees("<end>")
	line := make([]byte, 4096)
	if line = line[:must(s.terminal.Read(line))(s.t)]; string(line) != "<end>\n" {
		s.t.Errorf("the next program reads %q", line)
	}
	return strings.TrimSuffix(strings.TrimSpace(s.stdout.String()), "<end>")
}

func (r *rig) hasInteractiveReceipt(id string) {
	r.t.Helper()
	dir := must(os.MkdirTemp(r.dir, "proof"))(r.t)
	r.playpen("verify", id, "--export", dir).exits(0)
	for _, name := range must(filepath.Glob(dir + "/receipt*"))(r.t) {
		var bundle struct{ DSSEEnvelope struct{ Payload string } }
		_ = json.Unmarshal([]byte(r.read(name)), &bundle)
		statement, _ := base64.StdEncoding.DecodeString(bundle.DSSEEnvelope.Payload)
		if strings.Contains(string(statement), `"interactive":true`) {
			return
		}
	}
	r.t.Error("the receipt does not say that the run was interactive")
}

// A shellRig has a live workspace named desk.
type shellRig struct {
	*rig
	link *proxy
}

func TestShell(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	link := r.proxy()
	r.join("laptop").start("--host", link.address)
	r.playpen("start", "desk").exits(0)
	for name, test := range map[string]func(shellRig){
		"colours, status, log and receipt":     shellRig.everyday,
		"job control, Ctrl-C and a resize":     shellRig.jobControl,
		"every ending puts the terminal back":  shellRig.endings,
		"nohup outlasts a cut":                 shellRig.cut,
		"cancel kills all that it started":     shellRig.cancelled,
		"a scratch workspace goes":             shellRig.scratch,
		"stdin that is no terminal":            shellRig.script,
		"stdout that is no terminal":           shellRig.piped,
		"only the signed key opens its stream": shellRig.wrongKey,
	} {
		t.Run(name, func(t *testing.T) {
			own := *r
			own.t = t
			test(shellRig{&own, link})
		})
	}
}

// uniqueSleep returns a command that lasts, and what marks its process.
func uniqueSleep() (command, marker string) {
	seconds := fmt.Sprintf("9%d.%d", os.Getpid(), scripts.Add(1))
	return "sleep " + seconds, "sleep\x00" + seconds + "\x00"
}

func (r shellRig) runs(marker string, want bool) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("it is %v that %q runs", want, marker), func() bool { return running(marker) == want })
}

func (r shellRig) everyday() {
	s := r.atPrompt("desk")
	s.types(`printf '\033[31m%s\033]52;c;AA\a\033]0;title\a\033[21t!\n' $TERM` + "\r").sees("\x1b\\[31mxterm-256color!\r\n")
	s.types("stty -a\r").sees(" iutf8")
	shown := s.types("seq 50000; exit 7\r").leaves(7)
	hasExtras := strings.Contains(shown, "playpen: ") || strings.Contains(shown, "\x1b]")
	if hasExtras || !strings.Contains(shown, "\n50000\r\n") {
		r.t.Errorf("the terminal got %.500q", shown)
	}
	log := r.playpen("logs", "last").exits(0).stdout.String()
	if !strings.Contains(log, "\x1b[31mxterm-256color\x1b]52;c;AA\a") || !strings.Contains(log, "\n50000\r\n") {
		r.t.Errorf("the log holds %.500q", log)
	}
	r.hasInteractiveReceipt("last")
	r.sitDown("nowhere").sees("playpen: .*nowhere.*\r\n").leaves(125)
}

func (r shellRig) jobControl() {
	sleep, marker := uniqueSleep()
	s := r.atPrompt("desk").types("stty size\r").sees("30 200")
	s.resize(40, 120)
	s.does(`until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done;`).types(sleep + "\r")
	r.runs(marker, true)
	s.types("\x1a").sees("Stopped").does("bg;").types("jobs\r").sees("Running.*&")
	s.types("fg\r").sees(sleep)
	eventually(r.t, "Ctrl-C has ended it", func() bool {
		s.types("\x03") // The first may come before it has the terminal again.
		return !running(marker)
	})
	eventually(r.t, "the shell takes a line", func() bool {
		s.types("\recho ta''ken\r") // A late Ctrl-C makes the shell drop what it has read of one.
		return strings.Contains(s.stdout.String(), "taken")
	})
	s.types("exit 0\r").leaves(0)
	r.atPrompt("desk").types("\x04").leaves(0)
}

func (r shellRig) endings() {
	const spoil = `printf '\033[?1049h\033[?25l\033[?1003h\033[8m\033[6n'; stty raw -echo;`
	const restored = "(?s)\x1b\\[\\?1049l.*\x1b\\[\\?1003l.*\x1b\\[\\?25h\x1b\\[0m"
	for _, c := range []struct {
		status int
		says   string
		end    func(*sitting)
	}{
		{3, "", func(s *sitting) { s.types("x") }},
		{130, "interrupted", func(s *sitting) { s.signal(syscall.SIGTERM) }},
		{130, "interrupted", func(s *sitting) { s.signal(syscall.SIGHUP) }},
		{125, "was cut", func(s *sitting) { s.types("~." + strings.Repeat("\x1b[1;1R", 500)) }},
		{125, "was cut", func(*sitting) { r.link.cut(); r.link.repair() }},
	} {
		s := r.atPrompt("desk").types(spoil + " echo rea''dy; head -c1 >/dev/null; exit 3\r").sees("ready")
		c.end(s)
		s.sees(restored)
		s.sees(c.says).leaves(c.status)
	}
}

func (r shellRig) cut() {
	kept, keptMarker := uniqueSleep()
	lost, lostMarker := uniqueSleep()
	s := r.atPrompt("desk").does("nohup " + kept + " >/dev/null 2>&1 &").types(lost + "\r")
	r.runs(keptMarker, true)
	r.runs("nohup\x00"+keptMarker, false)
	r.runs(lostMarker, true)
	r.link.cut()
	r.link.repair()
	s.sees("playpen: the connection .* was cut").leaves(125)
	r.runs(lostMarker, false)
	r.playpen("exec", "desk", "true").exits(0)
	if !running(keptMarker) {
		r.t.Error("what was started with nohup is dead")
	}
}

func (r shellRig) cancelled() {
	sleep, marker := uniqueSleep()
	s := r.atPrompt("desk").does("nohup setsid " + sleep + " >/dev/null 2>&1 &")
	r.runs(marker, true)
	r.playpen("cancel", "last").exits(0)
	s.sees("playpen: cancelled").leaves(130)
	r.runs(marker, false)
}

func (r shellRig) scratch() {
	hasScratch := func() bool { return strings.Contains(r.playpen("workspaces").line(), "shell-") }
	for _, end := range []func(*sitting){
		func(s *sitting) { s.types("exit 0\r").leaves(0) },
		func(s *sitting) { s.types("~.").sees("its workspace has gone").leaves(125) },
		(*sitting).kill,
	} {
		sleep, marker := uniqueSleep()
		s := r.atPrompt("--env", "GREETING=hi").types("echo $GREETING-$GREETING\r").sees("hi-hi")
		s.does("nohup " + sleep + " >/dev/null 2>&1 &")
		if r.runs(marker, true); !hasScratch() {
			r.t.Error("its workspace is not listed")
		}
		end(s)
		eventually(r.t, "its workspace has gone", func() bool { return !hasScratch() })
		r.runs(marker, false)
	}
}

func (r shellRig) script() {
	withStdin := func(stdin io.Reader) *process {
		cmd := r.command("playpen", "shell", "desk")
		cmd.Stdin = stdin
		return start(r.t, cmd)
	}
	withStdin(nil).exits(0).prints("")
	withStdin(strings.NewReader("echo one; echo two >/dev/stderr; sleep 99 &\nexit 4")).exits(4).prints("one\ntwo\n")
	withStdin(strings.NewReader("#" + strings.Repeat(" ", 400_000) + "\necho end")).exits(0).prints("end\n")

	sleep, marker := uniqueSleep()
	p := withStdin(strings.NewReader(sleep + "; touch too-late\n"))
	r.runs(marker, true)
	p.signal(syscall.SIGINT)
	p.exits(130)
	r.runs(marker, false)
	r.playpen("exec", "desk", "test", "-e", "too-late").exits(1)
}

// The reader of its output goes away while the terminal is raw.
func (r shellRig) piped() {
	master, terminal := newTerminal(r.t)
	defer terminal.Close()
	settings := func() unix.Termios { return *must(unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS))(r.t) }
	before := settings()
	output, pipe, err := os.Pipe()
	check(r.t, err)
	cmd := r.command("playpen", "shell", "desk")
	cmd.Stdin, cmd.Stdout = terminal, pipe
	p := start(r.t, cmd)
	pipe.Close()
	must(output.Read(make([]byte, 1)))(r.t)
	must(master.WriteString("yes\r"))(r.t)
	must(io.CopyN(io.Discard, output, 100_000))(r.t)
	output.Close()
	if p.fails(); settings() != before {
		r.t.Error("the terminal is still raw")
	}
}

// submitStream submits a shell for a key, and leaves its stream to the caller.
func (r *rig) submitStream(c *client.Client, workspace string, key ssh.Signer) (id string) {
	request := client.Request{Workspace: workspace}
	request.Live = job.Live{Action: job.ActionShell, Key: string(ssh.MarshalAuthorizedKey(key.PublicKey()))}
	draft := must(c.Prepare(r.t.Context(), request))(r.t)
	defer draft.Close()
	return must(c.Submit(r.t.Context(), draft, func(string) {}))(r.t).ID
}

// Whoever can use the host's socket gets the bytes of a stream, as the host itself does.
func (r shellRig) wrongKey() {
	c := client.New(r.home)
	signed, other := must(wire.NewTunnelKey())(r.t), must(wire.NewTunnelKey())(r.t)
	for _, key := range []ssh.Signer{nil, other, signed} {
		r.playpen("exec", "desk", "test", "-e", "executed").exits(1)
		id := r.submitStream(c, "desk", signed)
		raw := must(c.Socket.Stream(r.t.Context(), id))(r.t)
		if _, err := c.Socket.Stream(r.t.Context(), id); err == nil {
			r.t.Error("the stream was given out twice")
		}
		const script = "touch executed; exit 5\n"
		if key == nil {
			fmt.Fprint(raw, "SSH-2.0-x\r\n"+script)
		} else if tunnel, err := wire.DialTunnel(raw, key); err == nil {
			shell := tunnel.Open()
			fmt.Fprint(shell, script)
			_, _ = io.Copy(io.Discard, shell)
		}
		raw.Close()
		run := must(c.Follow(id).Wait(r.t.Context()))(r.t)
		if keptOut := strings.Contains(run.Outcome.Error, "the key that was signed"); keptOut == (key == signed) {
			r.t.Errorf("the run ended with %+v", run.Outcome)
		}
	}
	r.playpen("exec", "desk", "rm", "executed").exits(0)
}
