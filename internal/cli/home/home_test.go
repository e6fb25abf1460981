package home

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

func configOf(t *testing.T, file string) (HostConfig, error) {
	h := Host(t.TempDir())
	if err := os.WriteFile(h.ConfigFile(), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return h.Config()
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	want, err := configOf(t, "")
	if err != nil || want.Port != 7022 || want.LostAfter.Duration != 5*time.Minute {
		t.Fatal(want, err)
	}
	for _, file := range []string{
		configTemplate, "\uFEFF" + strings.ReplaceAll(configTemplate, "\n", "\r\n"), "PORT = 7022\nlost_after = 300",
	} {
		if got, err := configOf(t, file); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.30q: %+v, %v", file, got, err)
		}
	}
	for file, says := range map[string]string{
		"\nprot = 1":      `line 2: unknown setting "prot"`,
		"[bukket]\na = 1": `unknown setting "bukket`, `port = "7022"`: "wrong type", "port = 70000": "from 1 to 65534",
		`lost_after = "soon"`: "not a length of time", "listen = localhost": "line 1", "version = 2\nnew = 1": "upgrade",
		"addresses = []": "empty", "machine_budget = 50": "with its unit", "port\u00a0= 1": "no-break space",
	} {
		if _, err := configOf(t, file); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestInitKeepsKeysAndEdits(t *testing.T) {
	h := Host(t.TempDir())
	first, err := h.Init(Network{})
	if err != nil || !first.LoopbackOnly() {
		t.Fatal(first, err)
	}
	key, _ := os.ReadFile(h.Keys().privateKeyFile(SigningKey))
	_ = os.WriteFile(h.ConfigFile(), []byte("# mine\naddresses = [\n  \"127.0.0.1\",\n] # here\nlost_after = \"1m\"\n"),
		0o600)
	if _, err := h.Init(Network{Addresses: []string{"desk.local", "fe80::1"}, Port: 9000}); err != nil {
		t.Fatal(err)
	}
	if _, err := h.Init(Network{Addresses: []string{`x"]`}}); err == nil {
		t.Error("a quote was taken for part of an address")
	}
	got, err := h.Config()
	file, _ := os.ReadFile(h.ConfigFile())
	again, _ := os.ReadFile(h.Keys().privateKeyFile(SigningKey))
	if err != nil || fmt.Sprint(got.Endpoints(), got.Listen,
		got.LostAfter) != "[desk.local:9000 [fe80::1]:9000]0.0.0.01m0s" || strings.Count(string(file), "#") != 2 {
		t.Errorf("%+v, %v, from %s", got, err, file)
	}
	if info, _ := os.Stat(h.Keys().privateKeyFile(SigningKey)); string(again) != string(key) || info.Mode() != 0o600 {
		t.Error("the key was replaced, or others can read it")
	}
	_ = os.Remove(h.Keys().privateKeyFile(SigningKey))
	if _, err := h.Init(Network{}); !strings.Contains(fmt.Sprint(err), "is missing") {
		t.Errorf("with half a key: %v", err)
	}
}
