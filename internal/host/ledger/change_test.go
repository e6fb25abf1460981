package ledger

import (
	"path/filepath"
	"testing"
	"time"

	"playpen/storage"
)

func TestChangeMayBeRepeated(t *testing.T) {
	l := openAt(t, filepath.Join(t.TempDir(), "ledger"))
	change := Change{
		Invite: []Invitation{{Name: "guest", Secret: storage.Digest{1}, Expires: time.Now().Add(time.Hour)}},
		Admit: []Member{
			{Name: "laptop", Key: []byte("first")}, {Name: "laptop", Key: []byte("second")},
			{Name: "laptop", Key: []byte("stick"), Rescue: true}, {Name: "me", Key: []byte("mine"), Reader: true},
		},
		Built: []storage.Digest{{2}},
	}
	for range 2 {
		if err := l.Apply(change); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]Credentials{
		"laptop": {Keys: 2, Sticks: 1}, "me": {Keys: 1}, "guest": {Invitations: 1},
	} {
		if got, err := l.Members.CredentialsOf(name); got != want {
			t.Errorf("%s has %+v, %v", name, got, err)
		}
	}
}

func TestReaderNeverBecomesAMachineAndAFailedChangeLeavesNothing(t *testing.T) {
	l := openAt(t, filepath.Join(t.TempDir(), "ledger"))
	if err := l.Apply(Change{Admit: []Member{{Name: "laptop", Key: []byte("its key")}}}); err != nil {
		t.Fatal(err)
	}
	err := l.Apply(Change{Admit: []Member{
		{Name: "other", Key: []byte("other")}, {Name: "LAPTOP", Key: []byte("a reader's"), Reader: true},
	}})
	members, _ := l.Members.All()
	if _, keyErr := l.Members.ByKey([]byte("a reader's")); err == nil || keyErr == nil || len(members) != 1 {
		t.Errorf("%v; the members are %v", err, members)
	}
}
