package debian

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBadOptionsAreRefusedBeforeAnyTool(t *testing.T) {
	linked := t.TempDir()
	check(t, os.Symlink("elsewhere", filepath.Join(linked, "link")))
	t.Setenv("PATH", "")
	for want, spoil := range map[string]func(*Options){
		"not the name of a Debian package": func(o *Options) { o.Packages = []string{"vim; reboot"} },
		"not a Debian suite":               func(o *Options) { o.Suite = "--help" },
		"not a mirror":                     func(o *Options) { o.Mirror = "http://a.invalid/ sid main\ndeb" },
		"from 2GiB":                        func(o *Options) { o.Size = 1 << 30 },
		"starts with /":                    func(o *Options) { o.Files = []File{{Path: "../etc/passwd"}} },
		"check the path":                   func(o *Options) { o.Files = []File{{Path: "/a", From: "missing"}} },
		"link or a special file":           func(o *Options) { o.Files = []File{{Path: "/a", From: linked}} },
		"1 to 32 bytes":                    func(o *Options) { o.WiFi = &WiFi{} },
		"8 to 63 characters":               func(o *Options) { o.WiFi = &WiFi{SSID: "a", Password: "short"} },
		"sudo apt install":                 func(*Options) {},
	} {
		o := Options{Suite: DefaultSuite, Size: DefaultSize, Stage: func(string) {}}
		spoil(&o)
		if _, err := Build(t.Context(), t.TempDir(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAdditionsKeepTheirPlacesAndModes(t *testing.T) {
	from := t.TempDir()
	tool := filepath.Join(from, "a b", "tool")
	check(t, os.Mkdir(filepath.Dir(tool), 0o700))
	check(t, os.WriteFile(tool, []byte("x"), 0o700))
	b := builder{dir: t.TempDir()}
	_, err := b.pack("files.tar", []File{
		{From: from, Path: "/opt"}, {From: tool, Path: "/usr/bin/"}, {From: tool, Path: "/../../renamed"},
	})
	check(t, err)
	f, err := os.Open(b.path("files.tar"))
	check(t, err)
	defer f.Close()
	var got string
	for r := tar.NewReader(f); ; {
		h, err := r.Next()
		if err == io.EOF {
			break
		}
		check(t, err)
		got += fmt.Sprintf("%s %o %d; ", h.Name, h.Mode, h.Uid)
	}
	if want := "opt/a b/tool 700 0; usr/bin/tool 700 0; renamed 700 0; "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoAdditionLeavesTheImage(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	check(t, os.Symlink(outside, filepath.Join(root, "run")))
	check(t, os.Symlink("usr/bin", filepath.Join(root, "bin")))
	check(t, makeFolders(root, []string{".", "usr/bin", "bin/more"}))
	for _, folder := range []string{"run", "run/more"} {
		if makeFolders(root, []string{folder}) == nil {
			t.Errorf("%s, behind an absolute link, was accepted", folder)
		}
	}
}

func TestWiFiAsksForProtectedFramesOnlyOfCardsThatHaveThem(t *testing.T) {
	config, err := WiFi{SSID: "home", Password: "password"}.config()
	global, network, _ := strings.Cut(string(config), "network={")
	if err != nil || global != "pmf=1\n" || strings.Contains(network, "ieee80211w") {
		t.Errorf("got %s and %v", config, err)
	}
}

func TestWiFiSettings(t *testing.T) {
	// The key is that of IEEE 802.11i's first test vector.
	config, err := WiFi{SSID: "IEEE", Password: "password"}.config()
	want := "psk=f42c6fc52df0ebef9ebb4b90b38a5f902e83fe1b135a70e23aed762e9710a12e\n"
	if err != nil || !strings.Contains(string(config), want) {
		t.Errorf("got %s and %v", config, err)
	}
	config, err = WiFi{SSID: "\"\n}"}.config()
	want = "pmf=1\nnetwork={\n\tssid=220a7d\n\tscan_ssid=1\n\tkey_mgmt=NONE\n}\n"
	if err != nil || string(config) != want {
		t.Errorf("got %s and %v", config, err)
	}
}
