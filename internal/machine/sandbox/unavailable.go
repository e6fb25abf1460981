//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"strings"
)

// unavailable says why no sandbox could be built, and how to get one.
func unavailable(cause error) error {
	advice := remedy(cause, sysctl, os.Geteuid() == 0)
	return fmt.Errorf("cannot build a sandbox here (%w), and nothing runs without one; %s", cause, advice)
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

func remedy(cause error, sysctl func(name string) string, root bool) string {
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if name := "user.max_" + kind + "_namespaces"; sysctl(name) == "0" {
			return "allow namespaces with `sudo sysctl -w " + name + "=15000`"
		}
	}
	switch {
	case strings.Contains(cause.Error(), overlayFailure):
		return "it needs overlayfs: run `sudo modprobe overlay`, or reboot if the kernel has been upgraded"
	case strings.Contains(cause.Error(), "function not implemented"):
		return "upgrade to Linux 5.12 or later"
	case !root && sysctl("kernel.unprivileged_userns_clone") == "0":
		return "run as root, or allow user namespaces with `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
	case !root && sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces: load a profile that allows them for playpen-runner " +
			"(docs/guides/install.md has the commands), or allow them for every program with `sudo sysctl -w " +
			"kernel.apparmor_restrict_unprivileged_userns=0`"
	}
	return "it needs Linux 5.12 or later with user namespaces, which most containers forbid: " +
		"run on the machine itself or in a VM"
}
