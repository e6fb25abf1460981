package proxmox

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"playpen/test/pvetest"
)

func TestCheckDescribesAWellSetUpGuest(t *testing.T) {
	for _, kind := range []string{"VM", "container"} {
		r := newRig(t, func(k *knobs) {
			k.Container, k.Snapshots = kind == "container", []pvetest.Snapshot{{Name: "earlier"}, {Name: "golden"}}
		})
		got, err := r.check()
		if err != nil || !reflect.DeepEqual(got, findings{Name: "sandbox", Node: "pve1"}) || len(r.Tasks()) > 0 {
			t.Error(got, err, r.Tasks())
		}
	}
}

func TestCheckNamesEachMissingPrivilege(t *testing.T) {
	for i, name := range []string{"VM.Audit", "VM.PowerMgmt", "VM.Snapshot.Rollback"} {
		r := newRig(t, func(k *knobs) { k.Privileges = slices.Delete(k.Privileges, i, i+1) })
		_, err := r.check()
		r.fails(err, "lacks "+name+" on /vms/100",
			"pveum role add PlaypenReset --privs VM.Audit,VM.PowerMgmt,VM.Snapshot.Rollback",
			"pveum acl modify /vms/100 --roles PlaypenReset --users 'playpen@pve' --tokens 'playpen@pve!reset'")
	}
	r := newRig(t, nil)
	r.on("/access/", func(int) *fault { return &fault{Code: 200, Body: `{"data":{"/vms/100":{"VM.Audit":null}}}`} })
	_, err := r.check()
	r.fails(err, "lacks VM.Audit")
}

func TestCheckWarns(t *testing.T) {
	for want, set := range map[string]func(*knobs){
		"includes RAM":                 func(k *knobs) { k.Snapshots[0].RAM = true },
		"later than golden (new)":      func(k *knobs) { k.Snapshots = append(k.Snapshots, pvetest.Snapshot{Name: "new"}) },
		"locked (backup)":              func(k *knobs) { k.Lock = "backup" },
		"a reset needs (VM.Snapshot)":  func(k *knobs) { k.Privileges[2] = "VM.Snapshot" },
		"(on /, /a, /b, /c, /d and 1 ": func(k *knobs) { k.OtherPaths = []string{"/", "/a", "/b", "/c", "/d", "/e"} },
	} {
		r := newRig(t, set)
		status, err := r.check()
		if err != nil || len(status.Warnings) != 1 {
			t.Fatal(want, status, err)
		}
		r.fails(errors.New(status.Warnings[0]), want)
	}
}

func TestCheckOfAMissingOrIncompleteSnapshot(t *testing.T) {
	for next, may := range map[string]bool{"--take-snapshot": true, "qm snapshot 100 Golden": false} {
		r := newRig(t, func(k *knobs) {
			if may {
				k.Privileges = append(k.Privileges, "VM.Snapshot")
			}
		})
		r.guest.Snapshot = "Golden"
		status, err := r.check()
		r.fails(err, "(it has golden)", next)
		if !errors.Is(err, errNoSnapshot) || status.MayTakeSnapshot != may || status.Name != "sandbox" {
			t.Error(status, err)
		}
	}
	r := newRig(t, func(k *knobs) { k.Snapshots[0].Incomplete = true })
	_, err := r.check()
	r.fails(err, "incomplete (prepare)")
}

func TestTakeSnapshot(t *testing.T) {
	for _, container := range []bool{false, true} {
		r := newRig(t, func(k *knobs) { k.Container, k.Snapshots = container, nil })
		r.fails(r.take(), "Permission check failed", "--privs VM.Snapshot`")
		r.Set(func(k *knobs) { k.Privileges, k.LockTimeouts = append(k.Privileges, "VM.Snapshot"), 1 })
		if err := r.take(); err != nil {
			t.Fatal(err)
		}
		r.fails(r.take(), "'golden' already used", "delete that snapshot")
		if got := r.State().Snapshots; !slices.Equal(got, []pvetest.Snapshot{{Name: "golden"}}) {
			t.Error(got)
		}
	}
}
