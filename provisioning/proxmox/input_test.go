package proxmox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPastedURLs(t *testing.T) {
	r := newRig(t, nil)
	for raw, want := range map[string]string{
		"pve.test":                         "pve.test:8006",
		" pve.test:8007\n":                 "pve.test:8007",
		"HTTPS://pve.test/":                "pve.test:8006",
		"https://pve.test:443/api2/json/":  "pve.test:443",
		"pve.test/#v1:0:=qemu%2F100:4::%:": "pve.test:8006",
		"https://pve.test/?console=kvm":    "pve.test:8006",
		"2001:db8::1":                      "[2001:db8::1]:8006",
		"https://[2001:db8::1]:8006":       "[2001:db8::1]:8006",
	} {
		if got, err := parseAddress(raw); got != want {
			t.Errorf("%q gives %q, %v; want %q", raw, got, err, want)
		}
	}
	for raw, want := range map[string]string{
		"": "malformed", "pve.test:0": "malformed", "pve.test:65536": "malformed", "pve.test:" + r.secret(): "malformed",
		"http://pve.test:8006": "not HTTPS", "https://root:" + r.secret() + "@pve.test": "password",
	} {
		_, err := parseAddress(raw)
		r.fails(err, want)
	}
}

func TestSavedTokens(t *testing.T) {
	r := newRig(t, nil)
	want := token{user: "playpen@pve", id: "playpen@pve!reset", secret: r.secret()}
	wide := strings.Join(strings.Split(r.Token+"\r\n", ""), "\x00")
	for _, content := range []string{
		r.Token, r.Token + "\n", "\ufeff" + r.Token + "\r\n", "PVEAPIToken=" + r.Token, "'" + r.Token + "'\n",
		want.id + "\r\n" + want.secret, "\xff\xfe" + wide + "\x00", "\xfe\xff\x00" + wide,
	} {
		if got, err := readToken(write(t, content)); got != want {
			t.Errorf("%q gives %v, %v", content, got, err)
		}
	}
	for _, content := range []string{
		"", want.secret, want.id, r.Token + "\n" + r.Token, "\x1b" + r.Token,
		r.Token + strings.Repeat(" ", maxTokenFile),
	} {
		_, err := readToken(write(t, content))
		r.fails(err, "USER@REALM!ID=SECRET")
	}
	for path, cause := range map[string]string{
		"": "no token file", r.Token: "in place of a path", want.secret: "in place of a path", t.TempDir(): "cannot read",
	} {
		_, err := readToken(path)
		r.fails(err, cause)
	}
}

func TestNamesAreCheckedBeforeAnyRequest(t *testing.T) {
	r := newRig(t, nil)
	requests := r.on("/", func(int) *fault { return nil })
	for _, name := range []string{"", "a", "1st", "a/b", "ab\n", strings.Repeat("a", 41), "current", "Pending", "vzdump"} {
		r.guest.Snapshot = name
		r.fails(r.reset(), "give --snapshot")
	}
	r.guest.Snapshot = strings.Repeat("a", 40)
	if err := r.guest.validate(); err != nil {
		t.Error(err)
	}
	for _, r.guest.VMID = range []int{99, 1_000_000_000} {
		r.fails(r.reset(), "not a Proxmox VMID")
	}
	if requests.Load() != 0 {
		t.Errorf("%d requests", requests.Load())
	}
}
