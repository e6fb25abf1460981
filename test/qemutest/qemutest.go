// Package qemutest stands in for QEMU, so that the qemu driver can be tested without a boot.
package qemutest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"playpen/provisioning/qemu/guest"
)

const program = "qemu-system-x86_64"

// Unbootable is the start of a disk whose guest never gets ready.
const Unbootable = "unbootable"

// Main is a TestMain. It acts as QEMU if the test binary was started under that name.
func Main(m *testing.M) {
	if filepath.Base(os.Args[0]) != program {
		os.Exit(m.Run())
	}
	log, err := os.OpenFile(os.Getenv("QEMUTEST_LOG"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		panic(err)
	}
	fmt.Fprintln(log, strings.Join(os.Args[1:], " "))
	monitor, port := os.NewFile(4, "monitor"), os.NewFile(5, "port")
	if disk, _ := os.ReadFile("disk.raw"); bytes.HasPrefix(disk, []byte(Unbootable)) {
		os.Exit(0)
	}
	if slices.Contains(os.Args, "-incoming") {
		go func() { _, _ = io.Copy(log, port) }()
	} else {
		fmt.Fprint(port, guest.Ready)
	}
	statuses := map[string]string{"query-migrate": "completed", "query-status": "running"}
	var request struct{ Execute string }
	for requests := json.NewDecoder(monitor); requests.Decode(&request) == nil; {
		fmt.Fprintf(monitor, `{"return":{"status":%q}}`, statuses[request.Execute])
	}
}

// Install puts the stand-in first on $PATH. The function that it returns lists the
// arguments of each QEMU so far, and each line that a guest was sent.
func Install(t *testing.T) func() []string {
	dir := t.TempDir()
	log := filepath.Join(dir, "log")
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, filepath.Join(dir, program))
	}
	if err == nil {
		err = os.WriteFile(log, nil, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("QEMUTEST_LOG", log)
	return func() []string {
		data, _ := os.ReadFile(log)
		return slices.Collect(strings.Lines(string(data)))
	}
}
