//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// View describes what a sandbox for spec would take from the machine. One that was built
// under another View shows files that have been replaced since, lacks new ones, or
// does not cover a folder that is to be hidden.
func (f *Factory) View(spec Spec) string {
	var view strings.Builder
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	view.Write(mounts)
	// The time of /etc stands for the allow list's wildcards, and those on the path for the shim.
	view.WriteString(identities(allowed...))
	view.WriteString(identities("/etc", dpkgRecord, spec.Root, spec.Wheels))
	view.WriteString(identities(filepath.SplitList(machinePath())...))
	for _, path := range f.hide {
		var stat unix.Stat_t
		_ = unix.Stat(path, &stat)
		real, _ := filepath.EvalSymlinks(path)
		fmt.Fprintln(&view, stat.Dev, stat.Ino, real)
	}
	return view.String()
}

// identities returns a text that changes when one of the paths is replaced or modified.
func identities(paths ...string) string {
	var lines strings.Builder
	for _, path := range paths {
		var stat unix.Stat_t
		_ = unix.Stat(path, &stat)
		fmt.Fprintln(&lines, stat.Dev, stat.Ino, stat.Mtim)
	}
	return lines.String()
}
