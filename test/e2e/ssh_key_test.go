//go:build linux && integration && slow

package e2e

import (
	"strconv"
	"testing"
)

func TestOnlyTheKeyThatWasBuiltInLogsIn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.playpen("init", "--address", hostInGuest, "--port", strconv.Itoa(r.port)).exits(0)
	r.start("sh", "-c", "for key in mine other; do ssh-keygen -q -t ed25519 -N '' -f $key; done").exits(0)
	r.debian(nil, "build", "--for", "laptop", "--ssh-key", "mine", "clean").fails().says("is a private key")
	r.debian(nil, "build", "--for", "laptop", "--size", "2GiB", "--allow-unconfined", "--ssh-key", "mine.pub", "clean").
		exits(0)
	r.start("playpen-reimage", "restore", "clean", "laptop.img").exits(0)
	r.serve()
	r.bootLaptop("BIOS", "")
	r.awaitLaptop("idle")

	// The guest's network leads nowhere, so the one who logs in is a job.
	const logIn = `chmod 600 mine other
until ssh-keyscan localhost >known; do sleep 1; done
for key in other mine; do ssh -o BatchMode=yes -o UserKnownHostsFile=known -i $key root@localhost echo $key is in; done`
	r.sh(logIn, "--on", "laptop", "--unconfined", "--file", "mine", "--file", "other").exits(0).prints("mine is in\n")
}
