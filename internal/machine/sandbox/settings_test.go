//go:build linux

package sandbox

import (
	"crypto/md5"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyShippedSettingsAreCopied(t *testing.T) {
	root, copied := t.TempDir(), filepath.Join(t.TempDir(), "etc")
	write := func(path, content string, mode fs.FileMode) {
		path = filepath.Join(root, path)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, setting{mode, content}.create(path))
	}
	holds := func(want ...string) {
		t.Helper()
		check(t, mirror(copied, shippedSettings(root)))
		var got []string
		check(t, fs.WalkDir(os.DirFS(copied), ".", func(name string, _ fs.DirEntry, err error) error {
			got = append(got, name)
			return err
		}))
		if !slices.Equal(got[1:], want) {
			t.Errorf("the copy holds %q, want %q", got[1:], want)
		}
	}
	sum := fmt.Sprintf("%x", md5.Sum([]byte("shipped")))
	for _, dir := range []string{"etc", "etc/tool", "etc/php", "etc/ssh", "etc/own"} {
		write(dir, "", fs.ModeDir|0o755)
	}
	record := "Package: tool\nConffiles:\n"
	for _, name := range []string{"tool/a b é", "tool/edited", "tool/private", "tool/closed/file", "ssh/ssh_config"} {
		write("etc/"+name, "shipped", 0o644)
		record += " /etc/" + name + " " + sum + "\n"
	}
	write("etc/old", "shipped", 0o644)
	write(dpkgRecord, record+" /etc/old "+sum+" obsolete\n /etc/gone "+sum+"\n", 0o644)
	write("etc/php/php.ini", "shipped", 0o644)
	write(ucfRecord, sum+"  /etc/php/php.ini\n", 0o644)

	write("etc/tool/edited", "password", 0o644)
	write("etc/tool/added", "password", 0o644)
	write("etc/own/file", "password", 0o644)
	write("etc/tool/private", "shipped", 0o640)
	write("etc/tool/closed", "", fs.ModeDir|0o750)
	write("etc/php/link", "php.ini", fs.ModeSymlink)
	holds("old", "php", "php/link", "php/php.ini", "tool", "tool/a b é")

	write(ucfRecord, "", 0o644)
	write("etc/tool/edited", "shipped", 0o644)
	check(t, os.WriteFile(filepath.Join(copied, "old"), nil, 0o644)) // As after a power cut.
	holds("old", "tool", "tool/a b é", "tool/edited")
	if got, _ := os.ReadFile(filepath.Join(copied, "old")); string(got) != "shipped" {
		t.Errorf("the damaged file holds %q", got)
	}
}
