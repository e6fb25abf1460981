//go:build linux

package runner

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"playpen/internal/protocol/version"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/debian"
	"playpen/storage"
)

// healthInterval is how often the host is told of this machine's health.
const healthInterval = 15 * time.Second

var (
	systemName      = regexp.MustCompile(`(?m)^PRETTY_NAME="?([^"\n]*)`)
	availableMemory = regexp.MustCompile(`(?m)^MemAvailable: *(\d+) kB`)
)

// about describes this machine. What cannot be read is left out.
func (r *runner) about() wire.About {
	system := cmp.Or(findIn("/etc/os-release", systemName), "Linux")
	return wire.About{
		Release: version.String(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Upgrades: !r.Shared,
		System: system + ", kernel " + readLine("/proc/sys/kernel/osrelease"), Build: readLine(debian.BuildIDFile),
		Limits: r.sandboxes.Enforcement(), Health: r.health(),
	}
}

func (r *runner) health() (h wire.Health) {
	load, _, _ := strings.Cut(readLine("/proc/loadavg"), " ")
	h.Load, _ = strconv.ParseFloat(load, 64)
	kilobytes, _ := strconv.ParseInt(findIn("/proc/meminfo", availableMemory), 10, 64)
	h.MemoryFree = kilobytes << 10
	h.DiskFree, _ = storage.FreeSpace(r.Dir)
	supplies, _ := filepath.Glob("/sys/class/power_supply/*")
	for _, supply := range supplies {
		isMouses := readLine(supply+"/scope") == "Device"
		if charge := readLine(supply + "/capacity"); readLine(supply+"/type") == "Battery" && charge != "" && !isMouses {
			h.Battery = charge + "%, " + strings.ToLower(readLine(supply+"/status"))
			break
		}
	}
	return h
}

// tellHealth keeps the host up to date until the runner stops.
func (r *runner) tellHealth() {
	for {
		select {
		case <-r.jobs.Done():
			return
		case <-time.After(healthInterval):
		}
		if c := r.session.Latest(); c != nil {
			_ = c.Send(wire.New(wire.OpHealth, "", r.health()))
		}
	}
}

func readLine(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// findIn returns what the one group of pattern matches in a file.
func findIn(path string, pattern *regexp.Regexp) string {
	if match := pattern.FindStringSubmatch(readLine(path)); match != nil {
		return match[1]
	}
	return ""
}
