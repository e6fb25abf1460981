package ledger

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestManyLivesLeaveFewKeys(t *testing.T) {
	l, golden := openAt(t, filepath.Join(t.TempDir(), "ledger")), Member{Name: "box", Key: []byte("golden"), Role: Golden}
	err := l.Apply(Change{Admit: []Member{golden}})
	for life := range 3 * keptEnded {
		err = errors.Join(err, l.Members.Enrol(golden, fmt.Append(nil, life), time.Now()))
	}
	stored, countErr := first(all(l, column[int], "SELECT count(*) FROM machine_keys"))
	keys, keysErr := l.Members.KeysOf("box")
	if err := errors.Join(err, countErr, keysErr); err != nil || stored != keptEnded+2 || keys.Lasting > 0 {
		t.Errorf("it has %d keys, summed up as %+v: %v", stored, keys, err)
	}
	if _, err := l.Members.ByKey([]byte("0")); !errors.Is(err, ErrNotFound) {
		t.Errorf("its first working key is still known: %v", err)
	}
}

func TestNoUnconfinedJobStartsBesideAKeyThatHasJustBecomeGolden(t *testing.T) {
	l, key := openAt(t, filepath.Join(t.TempDir(), "ledger")), []byte("key")
	change := Change{Admit: []Member{{Name: "box", Key: key, Role: Working}}, BaselineKeys: []BaselineKey{{key}}}
	if err := l.Apply(change); err != nil {
		t.Fatal(err)
	}
	if l.Save(KeyUse{Machine: "box", Unconfined: true}) == nil {
		t.Error("it has started")
	}
}

func TestAKnownKeyCannotBeEnrolled(t *testing.T) {
	l, golden := openAt(t, filepath.Join(t.TempDir(), "ledger")), Member{Name: "box", Key: []byte("golden"), Role: Golden}
	others := []Member{{Name: "other", Key: []byte("joined")}, {Name: "other", Key: []byte("stick"), Rescue: true}}
	if err := l.Apply(Change{Admit: append(others, golden)}); err != nil {
		t.Fatal(err)
	}
	for _, known := range append(others, golden) {
		if l.Members.Enrol(golden, known.Key, time.Now()) == nil {
			t.Errorf("the key %s was enrolled", known.Key)
		}
	}
}

func TestUnderNetbootAGoldenKeyEnrolsOnlyAtFirstBootAndAfterARestore(t *testing.T) {
	// Each step is a golden key's enrolment, which is refused if it has a !, or else an event.
	for _, steps := range []string{
		"a login !a",
		"a a a login !a", // The power failed twice before the new key was on the disk.
		"a login b login !b !a",
		"a login reset a login !a !b", // The reset may have served b.
		"a login stick a login !a",
		"a login manual a login a",
		"a login serve-a manual !a reset a login !a",
		"a login b login serve-b reset-b !a b login !b",
		"a login reset login a", // That is a thief's login, which has overlapped with the end of the reset.
	} {
		l := openAt(t, filepath.Join(t.TempDir(), "ledger"))
		golden := func(key string) Member { return Member{Name: "box", Key: []byte(key), Role: Golden} }
		err := l.Save(golden("a"), golden("b"), Plan{Machine: "Box", Driver: NetbootDriver},
			Recipe{Image: "a", Key: "61"}, Recipe{Image: "b", Key: "62"})
		var working []byte
		for i, step := range strings.Fields(steps) {
			step, image, _ := strings.Cut(step, "-")
			switch key, isRefused := strings.CutPrefix(step, "!"); key {
			case "login":
				err = errors.Join(err, l.Members.FinishEnrolling(working))
			case "serve":
				err = errors.Join(err, l.Save(Served{"box", image}))
			case "reset":
				err = errors.Join(err, l.Members.EndLife(Restored{"box", image}, working))
			case "stick":
				err = errors.Join(err, l.Save(Restored{Machine: "box"}))
			case "manual":
				err = errors.Join(err, l.Save(DefaultPlan("box")))
			default:
				got := l.Members.Enrol(golden(key), fmt.Append(nil, i), time.Now())
				if errors.Is(got, ErrSpent) != isRefused || !isRefused && got != nil {
					t.Errorf("%s: step %d gets %v", steps, i+1, got)
				} else if got == nil {
					working = fmt.Append(nil, i)
				}
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
