//go:build linux

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
)

// A secretRig is a host that trusts an api, and a machine. Only the commands of user have the key.
type secretRig struct {
	*rig
	user   *rig
	api    localAPI
	host   *process
	laptop *machine
}

func newSecretRig(t *testing.T) *secretRig {
	s := &secretRig{rig: newRig(t)}
	s.api = s.trustedAPI()
	s.init()
	s.host, s.user = s.serve(), s.with("KEY="+s.api.value())
	s.laptop = s.join("laptop").start()
	return s
}

func (s *secretRig) restartHost() {
	s.host.kill()
	s.host = s.serve()
	s.awaitIdle("laptop")
}

// askForever is a client that loads its authorities once. It writes each new answer to the file "answers".
const askForever = `
import http.client, os, ssl, sys, time
context, last = ssl.create_default_context(), None
while True:
    try:
        server = http.client.HTTPSConnection("127.0.0.1", int(sys.argv[1]), context=context)
        server.request("GET", "/", headers={"Authorization": "Bearer " + os.environ["KEY"]})
        if (answer := server.getresponse().read()) != last:
            with open("answers", "ab") as answers:
                answers.write(last := answer)
    except (OSError, http.client.HTTPException):
        pass
    time.sleep(0.05)
`

func TestSecretOfALiveWorkspaceIsSuppliedAgainByStart(t *testing.T) {
	t.Parallel()
	s := newSecretRig(t)
	b := box{s.rig, s.user.startBox(s.api.flags()...).name}
	s.playpen("cp", s.write("ask.py", askForever), b.name+":ask.py").exits(0)
	b.do("python3 ask.py " + s.api.port + " >/dev/null 2>&1 &").exits(0)
	hears := func(answer string) {
		t.Helper()
		eventually(t, "the process hears "+answer, func() bool {
			p := s.playpen("cp", b.name+":answers", "-")
			return p.wait() == 0 && strings.HasSuffix(p.stdout.String(), answer+"\n")
		})
	}
	startAgain := func() {
		s.with("KEY=" + s.api.value()).playpen(append([]string{"start", b.name}, s.api.flags()...)...).exits(0)
	}
	hears("ok")
	s.api.key.Store(newKey())
	hears("wrong key")
	startAgain()
	hears("ok")

	s.restartHost()
	hears("give the same `playpen start` for " + b.name + " again, which supplies them and changes nothing else")
	startAgain()
	hears("ok")

	// A command can neither widen the policy, nor hand the value over by mistake.
	s.user.sh("true", "--workspace", b.name, "--secret", "KEY@elsewhere.test").fails().says("playpen stop")
	file := s.write("keys", "KEY="+s.api.value())
	withKey := box{s.with("KEY=" + s.api.value()), b.name}
	for _, flag := range []string{"--env=KEY", "--env-file=" + file, "--env=URL=x" + s.api.value()} {
		withKey.do("true", flag).fails().says("would give the machine the secret KEY")
	}
}

func TestRestartedHostIsGivenTheSecretOnlyByAnAttachedClient(t *testing.T) {
	t.Parallel()
	s := newSecretRig(t)
	script := s.api.get("/") + "; " + held + "; " + s.api.get("/")
	restart := func() {
		s.host.kill()
		s.host = s.serve()
		s.laptop.letGo()
	}
	attached := s.user.sh(script, s.api.flags()...).shows("one\n")
	restart()
	attached.exits(0).prints("ok\none\ntwo\nok\n")

	eventually(t, "the run's folder is gone", func() bool {
		return len(must(filepath.Glob(filepath.Join(string(s.laptop.home), "jobs", "*")))(t)) == 0
	})
	id := s.user.sh(script, s.api.flags("--detach")...).line()
	logs := s.playpen("logs", "-f", id).shows("ok\none\n")
	restart()
	const advice = "playpen-serve has restarted, and no longer has this job's secrets; run the job again"
	logs.shows(advice).says(advice)
}

func TestMCPGivesARestartedHostTheSecretWithItsNextCommand(t *testing.T) {
	t.Parallel()
	s := newSecretRig(t)
	mcp, stdin := s.user.mcpRunning(s.api.get("/"), s.api.flags()...)
	mcp.shows(`exit code 0\nok\n`)
	s.restartHost()
	const call = `{"jsonrpc":"2.0","id":3,"method":"tools/call",` +
		`"params":{"name":"run_code","arguments":{"language":"sh","code":%q}}}`
	fmt.Fprintf(stdin, call+"\n", "echo again; "+s.api.get("/"))
	mcp.shows(`again\nok\n`)
	stdin.Close()
	mcp.exits(0)
}

func TestRepeatedReportKeepsItsConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.trustedAPI()
	r.init()
	host := r.serve()
	passOn := func(port int) {
		up, down := r.tap(port, new(output))
		up.Store(0)
		down.Store(0)
	}
	passOn(r.port)
	bucket := must(net.Listen("tcp", fmt.Sprint("127.0.0.2:", r.port+1)))(t)
	r.join("laptop").start("--host", "127.0.0.2")
	run := r.with("KEY="+a.value()).sh(a.get("/")+" >answer; "+uploadedOutput, a.flags("--json")...)
	upload := must(bucket.Accept())(t) // A machine uploads only once its report has been recorded.
	host.kill()
	upload.Close()
	bucket.Close()
	passOn(r.port + 1)
	r.serve()
	if got := decode[trafficReport](run.exits(0)); len(got.Connections) != 1 || got.Connections[0].SeenBy != "host" {
		t.Errorf("%+v", got)
	}
	r.playpen("verify", "last").exits(0)
}

func TestSecretKeepsItsConnectionAndOutlivesTheServers(t *testing.T) {
	t.Parallel()
	s := newSecretRig(t)
	const script = `
import http.client, os, sys, time
server = http.client.HTTPSConnection("127.0.0.1", int(sys.argv[1]))
server.connect()
server.auto_open = False
def peer():
    server.request("POST", "/peer", b"body", {"Authorization": "Bearer " + os.environ["KEY"]})
    response = server.getresponse()
    assert response.status == 200, response.read()
    return response.read()
first = peer()
print(peer() == first, flush=True)
while not os.path.exists("/tmp/go"):
    time.sleep(0.02)
print(peer() == first)
open("result", "w")
`
	run := s.user.playpen(append(append([]string{"run"}, s.api.flags()...), s.write("twice.py", script), s.api.port)...)
	run.shows("True\n")
	s.api.server.CloseClientConnections()
	s.laptop.letGo()
	run.exits(0).prints("True\nFalse\n")
}

func TestSecretIsNotSentToAServerThatTheHostDoesNotTrust(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	a := r.trustedAPI() // The host has started without it.
	a.HandleFunc("/watched", func(http.ResponseWriter, *http.Request) { t.Error("the server was sent a request") })
	r.with("KEY="+a.value()).sh(a.get("/watched"), a.flags()...).shows("is not trusted").
		shows("start playpen-serve with SSL_CERT_FILE")
}

func TestConnectionsAreSignedAndReproduceAsksForTheSecret(t *testing.T) {
	t.Parallel()
	s := newSecretRig(t)
	near := httptest.NewServer(s.api)
	defer near.Close()
	script := s.api.get("/") + "; " + s.api.get("/") + "; curl -sS " + near.URL
	flags := s.api.flags("--json", "--allow", "localhost:"+portOf(near))
	got := decode[trafficReport](s.user.sh(script, flags...).exits(0))
	want := []connection{
		{Target: "127.0.0.1:" + s.api.port, Count: 2, SeenBy: "host"},
		{Target: "127.0.0.1:" + portOf(near), Count: 1, SeenBy: "machine"},
	}
	shown := decode[trafficReport](s.playpen("show", got.ID, "--json"))
	if len(got.Connections) != len(want) || !slices.Equal(shown.Connections, got.Connections) {
		t.Fatalf("run has %+v, and show has %+v", got, shown)
	}
	s.playpen("verify", got.ID, "--export", "proof").exits(0)
	for i, c := range got.Connections {
		if want[i].Sent, want[i].Received = c.Sent, c.Received; c != want[i] || c.Sent < 50 || c.Received < 50 {
			t.Errorf("got %+v, want %+v", c, want[i])
		}
		s.playpen("show", got.ID).shows(fmt.Sprintf("%s: %d connection", c.Target, c.Count)).
			shows("as the " + c.SeenBy + " saw it")
		if !strings.Contains(s.read("proof/results.json"), `"seen_by":"`+c.SeenBy+`"`) {
			t.Errorf("the signed results lack %+v", c)
		}
	}
	s.sh("true", "--json").shows(`"connections": []`)

	s.playpen("reproduce", got.ID).fails().says("$KEY is not set")
	s.user.playpen("reproduce", got.ID).exits(0).shows("is identical")
}

func TestBadSecretsAndHostPortsAreRefusedBeforeSigning(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop")
	r.join("desk")
	const value = "hf_NeverToBeShown"
	r = r.with("KEY="+value, "EMPTY=", "LINES="+value+"\nmore", "SPACED="+value+" ")
	var manySecrets, manyPorts string
	for i := range 33 {
		manySecrets += fmt.Sprintf(" --secret KEY@h%d.test", i)
		manyPorts += fmt.Sprint(" --host-port ", 1000+i)
	}
	for flags, says := range map[string]string{
		"--secret UNSET@api.test":                 "$UNSET is not set",
		"--secret EMPTY@api.test":                 "$EMPTY is not set, or is empty",
		"--secret LINES@api.test":                 "$LINES holds a line break",
		"--secret SPACED@api.test":                "$SPACED has a space at one end",
		"--secret KEY@*.api.test":                 "cannot go to every name below api.test",
		"--secret KEY@https://api.test/v1":        "is not HOST[:PORT]",
		"--secret KEY":                            "a secret is NAME@HOST[:PORT]",
		"--secret KEY=" + value + "@api.test":     "and not its value",
		"--secret " + value + "@api.test":         "the value of $KEY",
		"--secret KEY@localhost:8443":             "add --host-port 8443",
		"--secret KEY@api.test --env KEY":         "would give the machine the secret KEY",
		"--secret KEY@api.test --env A=a" + value: "would give the machine the secret KEY",
		"--env " + value:                          "the value of $KEY",
		"--env =" + value:                         "has no name",
		"--host-port " + strconv.Itoa(r.port):     "one of Playpen's own ports",
		"--host-port " + strconv.Itoa(r.port+1):   "one of Playpen's own ports",
		"--host-port 65536":                       "is not a port",
		"--allow @pipy":                           "choose from @debian, @github, @huggingface, @npm, @pypi",
		"--secret KEY@api.test":                   "add --on and one of desk, laptop",
		"--host-port 11434":                       "add --on and one of desk, laptop",
		manySecrets:                               "at most 32 secrets",
		manyPorts:                                 "32 host ports",
	} {
		flags := strings.Fields(flags)
		for _, p := range []*process{
			r.sh("true", flags...), r.playpen(append([]string{"start", "w"}, flags...)...),
			r.playpen(append([]string{"mcp"}, flags...)...),
		} {
			if p.fails().says(says); strings.Contains(p.stdout.String()+p.stderr.String(), value) {
				t.Errorf("%s has shown the value: %s", p, &p.stderr)
			}
		}
	}
	script := r.write("job.sh", "true\n")
	r.playpen("run", "--on", "laptop", "--secret", "KEY@api.test", script, "--key="+value).fails().
		says("an argument would give the machine the secret KEY")
	r.playpen("publish", "--secret", "KEY@api.test", script).fails().says("--secret")
	r.playpen("publish", "--host-port", "11434", script).fails().says("--host-port")
	r.playpen("runs", "--json").prints("[]\n")
	r.playpen("workspaces", "--json").prints("[]\n")
}

func TestEarlierRunnerGetsNoSecretAndNoHostPort(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		f.serve()
		f.playpen("cancel", f.Queued).exits(0)
		early := f.sh("true", "--on", "laptop", "--host-port", "11434").says("for laptop to connect")
		f.connectEarlierRunner()
		const why = "the runner on laptop is of an earlier release"
		early.fails().says(why)
		last := f.show("last").ID
		f.sh("true", "--on", "laptop", "--secret", "OPERATOR_SECRET@api.test").fails().says(why)
		if f.show("last").ID != last {
			t.Error("a job was signed for it")
		}
	})
}

func TestPresetsAndVariables(t *testing.T) {
	t.Parallel()
	s := newSecretRig(t)
	plan := s.sh("true", "--dry-run", "--allow", "@PyPI,@npm").line()
	wantShown(t, plan, "pypi.org", "files.pythonhosted.org", "registry.npmjs.org")
	// A name that is denied is never looked up.
	s.sh("curl -sS https://files.pythonhosted.org/").fails().says("add --allow files.pythonhosted.org, or --allow @pypi")

	s.with("WORD=a=b c").sh(`echo "$WORD"`, "--env", "WORD").exits(0).prints("a=b c\n")
	hinted := s.user.sh("true", "--env", "KEY").exits(0).says("--secret KEY@HOST")
	if strings.Contains(hinted.stderr.String(), s.api.value()) {
		t.Error("the hint shows the value")
	}
	harmless := s.sh("true", "--env", "MONKEY=1", "--env", "MAX_TOKENS=1").exits(0)
	if strings.Contains(harmless.stderr.String(), "--secret") {
		t.Errorf("a needless hint: %s", &harmless.stderr)
	}
	s.user.playpen("mcp", "--env", "KEY").says("--secret KEY@HOST")
	s.user.playpen("start", "--env", "KEY", "w").exits(0).says("--secret KEY@HOST")

	// The file's value for a secret stays on the host.
	file := s.write(".env", "A=file\nB=file\nKEY="+s.api.value()+"\n")
	s.sh("echo $A $B $KEY; "+s.api.get("/"), s.api.flags("--env", "B=flag", "--env-file", file)...).exits(0).
		prints("file flag " + job.Placeholder("KEY") + "\nok\n")
	flags := s.api.flags("--env-file", s.write("shop/keys", s.read(file)))
	const refusal = "keys would give the machine the secret"
	s.sh("true", append(flags, "--file", "shop/keys")...).fails().says(refusal)
	s.playpen(append([]string{"start", "shop", "--from", "shop"}, flags...)...).fails().says(refusal)
	s.sh("true", append(flags, "--stdin", "shop/keys")...).fails().says("stdin would give the machine the secret")
	// That holds for the file's value even when the one that we have exported is used.
	other := s.write("other.env", "KEY=another-key\nURL=https://me:$KEY@api.test\n")
	s.sh("true", s.api.flags("--env-file", other)...).fails().says("the variable URL of")
}
