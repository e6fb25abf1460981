//go:build linux && integration

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestCurlReadsTheShareWithEveryKindOfKey(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.publishSample()
	r.write(".ssh/known_hosts",
		fmt.Sprintf("[127.0.0.1]:%d %s", r.port, r.read(filepath.Join(string(r.home.Keys()), "ssh.pub"))))
	url := "sftp://anyone@" + r.address() + "/scripts/sample/files/main.sh"
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		r.start("ssh-keygen", "-q", "-N", "", "-t", kind, "-f", kind).exits(0)
		download := []string{"-sS", "--key", kind, "--pubkey", kind + ".pub", url}
		r.start("curl", download...).exits(67) // Login denied.
		r.playpen("invite", "--key", kind+".pub", kind).exits(0)
		r.start("curl", download...).exits(0).prints(r.read("sample/main.sh"))
	}
}
