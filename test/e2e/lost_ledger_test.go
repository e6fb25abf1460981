//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestLostLedgerIsNeverReplacedUnasked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.reader("me")
	backup, script := r.read(r.home.Ledger()), r.write("s.sh", honest)
	r.playpen("init", "--new-ledger").fails().says("is there")

	check(t, os.Remove(r.home.Ledger()))
	r.playpen("init").exits(0)
	for _, command := range []string{
		"playpen machines", "playpen runs", "playpen gc", "playpen invite --token laptop",
		"playpen run --local " + script, "playpen-reimage reset laptop", "playpen-serve",
	} {
		words := strings.Fields(command)
		r.start(words[0], words[1:]...).fails().says("is missing", "backup", "playpen init --new-ledger")
	}
	r.doctor(1).finds("fault", "ledger", "is missing", "backup", "--new-ledger")
	if r.exists(r.home.Ledger()) {
		t.Fatal("an empty ledger was made")
	}
	r.write(r.home.Ledger(), "")
	r.doctor(1).finds("fault", "ledger", "empty")

	r.write(r.home.Ledger(), backup)
	r.playpen("machines", "--readers").exits(0).shows("me")

	serve := r.serve()
	check(t, os.Remove(r.home.Ledger()))
	r.playpen("run", "--detach", script).fails().says("is missing")
	r.playpen("init", "--new-ledger").fails().says("stop it first")
	serve.kill()
	r.playpen("init", "--new-ledger").exits(0).says("invite each machine again")
	r.serve()
	r.join("laptop").start()
	r.playpen("run", script).exits(0)
}
