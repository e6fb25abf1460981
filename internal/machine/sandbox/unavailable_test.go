//go:build linux

package sandbox

import (
	"strings"
	"syscall"
	"testing"
)

func TestRemedyNamesTheSetting(t *testing.T) {
	for setting, value := range map[string]string{
		"user.max_user_namespaces": "0", "user.max_net_namespaces": "0",
		"kernel.unprivileged_userns_clone": "0", "kernel.apparmor_restrict_unprivileged_userns": "1",
	} {
		got := remedy(syscall.EPERM, func(name string) string { return map[string]string{setting: value}[name] }, false)
		if !strings.Contains(got, "sysctl -w "+setting) {
			t.Errorf("for %s: %s", setting, got)
		}
	}
	if got := remedy(syscall.ENOSYS, func(string) string { return "" }, true); !strings.HasPrefix(got, "upgrade") {
		t.Errorf("for an old kernel: %s", got)
	}
}
