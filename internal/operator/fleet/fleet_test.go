package fleet

import (
	"crypto/ed25519"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/job"
	"playpen/test/hosttest"
)

func TestRevokingAPoolEndsAllOfItsMachines(t *testing.T) {
	c := hosttest.New(t)
	var pool ledger.Change
	for _, name := range []string{"vm-1", "vm-2"} {
		pool.Plans = append(pool.Plans, ledger.Plan{Machine: name, Pool: "vm"})
	}
	check(t, c.Apply(t.Context(), pool))
	check(t, Enrol(t.Context(), c, "laptop", make(ed25519.PublicKey, ed25519.PublicKeySize), false))
	for _, taken := range []string{"LAPTOP", "vm", "vm-2", "local"} {
		if _, err := Invite(t.Context(), c, Guest{Name: taken, Valid: time.Hour}); err == nil {
			t.Errorf("%s was invited", taken)
		}
	}
	_, err := Invite(t.Context(), c, Guest{Name: "guest", Valid: time.Hour})
	check(t, err)
	for name, losses := range map[string]int{"VM": 2, "guest": 1} {
		r, err := PlanRevocation(c, name)
		check(t, err)
		check(t, c.Apply(t.Context(), r.Change))
		if _, err := PlanRevocation(c, name); err == nil || len(r.Losses) != losses {
			t.Errorf("%s is still there, or its losses were %q", name, r.Losses)
		}
	}
	machines, err := Machines(c, hostapi.Status{Machines: map[string]job.MachineState{"laptop": job.Busy}})
	if len(machines) != 1 || machines[0].Name != "laptop" || machines[0].State != job.Busy {
		t.Errorf("the machines are %+v, %v", machines, err)
	}
}

func TestReaderIsOnePlainPublicKey(t *testing.T) {
	c := hosttest.New(t)
	public, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	check(t, err)
	key := string(ssh.MarshalAuthorizedKey(public))
	for _, file := range []string{"", key + key, "no-pty " + key, key + "-----BEGIN OPENSSH PRIVATE KEY-----"} {
		if AdmitReader(t.Context(), c, "me", []byte(file)) == nil {
			t.Fatalf("admitted %q", file)
		}
	}
	check(t, AdmitReader(t.Context(), c, "me", []byte(key)))
	if AdmitReader(t.Context(), c, "again", []byte(key)) == nil {
		t.Error("one key has two names")
	}
	if readers, err := Readers(c); len(readers) != 1 || readers[0].Key != ssh.FingerprintSHA256(public) {
		t.Errorf("the readers are %v, %v", readers, err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
