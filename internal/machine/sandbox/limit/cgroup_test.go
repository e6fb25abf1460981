//go:build linux

package limit

import "testing"

func TestMemoryIsOff(t *testing.T) {
	for name, c := range map[string]struct {
		controllers, table, commandLine string
		off                             bool
	}{
		"a Raspberry Pi before Linux 6.12": {"cpu pids", "memory\t0\t95\t0\n", "quiet", true},
		"a Raspberry Pi since then":        {"cpu pids", "pids\t0\t76\t1\n", "cgroup_disable=memory quiet", true},
		"one where it was turned on":       {"cpu memory pids", "", "cgroup_disable=memory cgroup_enable=memory", false},
		"cgroup v1":                        {"", "memory\t4\t9\t1\n", "quiet", false},
		"a container that was given none":  {"", "pids\t0\t76\t1\n", "quiet", false},
	} {
		if got := memoryIsOff(c.controllers, c.table, c.commandLine); got != c.off {
			t.Errorf("%s: %v", name, got)
		}
	}
}
