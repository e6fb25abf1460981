//go:build linux

package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
)

// kernelCalls returns the numbers that x/sys has generated from the kernel's headers, by name.
func kernelCalls(t *testing.T, goarch string) map[string]uint32 {
	t.Helper()
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	check(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "zsysnum_linux_"+goarch+".go"))
	check(t, err)
	calls := map[string]uint32{}
	for _, match := range regexp.MustCompile(`SYS_(\w+) += (\d+)`).FindAllStringSubmatch(string(source), -1) {
		number, err := strconv.Atoi(match[2])
		check(t, err)
		calls[strings.ToLower(match[1])] = uint32(number)
	}
	return calls
}

func TestNoSystemCallIsDroppedUnnoticed(t *testing.T) {
	for goarch, machine := range map[string]*arch.Info{"amd64": arch.X86_64, "arm64": arch.AARCH64} {
		kernel, numbers := kernelCalls(t, goarch), ordinaryCalls(machine, goarch)
		if len(kernel) == 0 {
			t.Fatalf("found no system calls for %s in x/sys", goarch)
		}
		for _, name := range ordinaryNames(goarch) {
			if number, exists := kernel[name]; exists && !slices.Contains(numbers, number) {
				t.Errorf("on %s the filter drops %s; add it to otherSpellings, or update the table", goarch, name)
			}
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
