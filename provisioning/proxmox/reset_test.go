package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"playpen/provisioning/driver"
	"playpen/test/pvetest"
)

func TestResetLeavesARunningGuest(t *testing.T) {
	usual := []string{"qmrollback", "qmstart"}
	for name, c := range map[string]struct {
		set   func(*knobs)
		tasks []string
	}{
		"VM":          {nil, usual},
		"stopped":     {func(k *knobs) { k.Running = false }, usual},
		"container":   {func(k *knobs) { k.Container = true }, []string{"vzrollback", "vzstart"}},
		"RAM":         {func(k *knobs) { k.Snapshots[0].RAM = true }, []string{"qmrollback"}},
		"slow tasks":  {func(k *knobs) { k.TaskPolls = 3 }, usual},
		"warnings":    {func(k *knobs) { k.TaskWarnings = 2 }, usual},
		"quoted VMID": {func(k *knobs) { k.QuotedNumbers = true }, usual},
		"lock timeouts": {
			func(k *knobs) { k.LockTimeouts = 2 }, []string{"qmrollback", "qmrollback", "qmrollback", "qmstart"},
		},
		"HA": {func(k *knobs) { k.HA, k.HAPolls = true, 3 }, []string{"qmrollback", "hastart", "qmstart"}},
	} {
		t.Run(name, func(t *testing.T) { newRig(t, c.set).resets(c.tasks...) })
	}
}

func TestResetFailsInProxmoxsWords(t *testing.T) {
	for name, c := range map[string]struct {
		set  func(*knobs)
		want []string
	}{
		"no snapshot": {func(k *knobs) { k.Snapshots = nil }, []string{"snapshot 'golden' does not exist", "--snapshot"}},
		"incomplete": {
			func(k *knobs) { k.Snapshots[0].Incomplete = true }, []string{"snapstate = prepare", "take it again"},
		},
		"ZFS": {func(k *knobs) { k.ZFS, k.Snapshots = true, append(k.Snapshots, pvetest.Snapshot{Name: "later"}) },
			[]string{"not most recent snapshot", "delete the later"}},
		"left locked": {func(k *knobs) { k.Lock = "rollback" }, []string{"VM is locked (rollback)", "qm unlock 100"}},
		"CT left locked": {
			func(k *knobs) { k.Lock, k.Container = "rollback", true }, []string{"CT is locked", "pct unlock 100"},
		},
		"volume": {
			func(k *knobs) { k.VolumeError = "lvremove failed" }, []string{"lvremove failed", "qm unlock 100"},
		},
		"start": {
			func(k *knobs) { k.StartError = "QEMU exited with code 1" }, []string{"not started", "exited with code 1"},
		},
		"nearly OK":       {func(k *knobs) { k.StartError = "OK, not really" }, []string{"OK, not really"}},
		"nearly warnings": {func(k *knobs) { k.StartError = "WARNINGS: disk gone" }, []string{"disk gone"}},
		"dies":            {func(k *knobs) { k.DiesAtStart = true }, []string{"stopped again"}},
		"template":        {func(k *knobs) { k.Template = true }, []string{"is a template"}},
		"another guest":   {func(k *knobs) { k.VMID = 101 }, []string{"does not exist", "--vmid"}},
		"unseen":          {func(k *knobs) { k.Privileges = k.Privileges[1:] }, []string{"may not see", "pveum"}},
		"forbidden, in the reason phrase": {func(k *knobs) { k.OldVersion, k.Privileges = true, k.Privileges[:2] },
			[]string{"403 Permission check failed (/vms/100, VM.Snapshot|VM.Snapshot.Rollback)", "role add PlaypenReset"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.set)
			err := r.reset()
			r.fails(err, c.want...)
			if errors.Is(err, errNoSnapshot) != (name == "no snapshot") || errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the wrong kind of error: %v", err)
			}
		})
	}
}

func TestResetWaitsOutABackupWithoutMoreTasks(t *testing.T) {
	r := newRig(t, func(k *knobs) { k.Lock = "backup" })
	r.at("/cluster/", 5, func(k *knobs) { k.Lock = "" })
	r.resets("qmrollback", "qmrollback", "qmstart")
}

func TestResetFollowsAMigration(t *testing.T) {
	for _, during := range []string{"/rollback", "/status/start"} {
		r := newRig(t, nil)
		r.at(during, 1, func(k *knobs) { k.Node = "pve2" })
		r.resets("qmrollback", "qmstart")
	}
	r := newRig(t, func(k *knobs) { k.HA, k.HAPolls = true, 3 })
	r.at("/status/current", 3, func(k *knobs) { k.Node = "pve2" })
	r.resets("qmrollback", "hastart", "qmstart")
}

func TestSomeoneElseMayStartTheGuestFirst(t *testing.T) {
	r := newRig(t, nil)
	r.at("/status/start", 1, func(k *knobs) { k.Running = true })
	r.resets("qmrollback", "qmstart")

	r = newRig(t, func(k *knobs) { k.Container = true })
	r.at("/status/start", 1, func(k *knobs) { k.Running = true })
	r.resets("vzrollback")
}

func TestEveryWaitEndsWithTheContext(t *testing.T) {
	for want, c := range map[string]struct {
		set  func(*knobs)
		path string
	}{
		"UPID:pve1:":            {func(k *knobs) { k.TaskPolls = -1 }, "/tasks/"},
		"VM is locked (backup)": {func(k *knobs) { k.Lock = "backup" }, "/cluster/"},
		"ha-manager status":     {func(k *knobs) { k.HA, k.HAPolls = true, -1 }, "/status/current"},
	} {
		r := newRig(t, c.set)
		r.on(c.path, func(n int) *fault {
			if n < 3 {
				return nil
			}
			r.cancel()
			return &fault{Stall: true}
		})
		err := r.reset()
		r.fails(err, want)
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%v does not match the context's error", err)
		}
	}
}

func TestCheckGivesUpAtThePlansTimeout(t *testing.T) {
	r := newRig(t, nil)
	r.on("/access/", func(int) *fault { return &fault{Stall: true} })
	flags := driver.Flags{"url": r.URL, "vmid": 100, "snapshot": "golden", "token-file": r.TokenFile, "ca": r.CAFile}
	_, err := Driver{}.Check(t.Context(), driver.Machine{Timeout: 50 * time.Millisecond}, flags)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
}

func TestBadPollsDoNotEndTheWait(t *testing.T) {
	r := newRig(t, nil)
	faults := []*fault{{Stall: true}, {}, {Code: 596, Reason: "Connection timed out"}, {Code: 502}, nil}
	r.on("/tasks/", func(n int) *fault { return faults[min(n, len(faults))-1] })
	err := r.with(func(c *client, ctx context.Context) error {
		var id string
		if err := c.call(ctx, "POST", "/nodes/pve1/qemu/100/status/stop", nil, &id); err != nil {
			return err
		}
		c.timing.request = 200 * time.Millisecond
		_, err := c.await(ctx, id)
		return err
	})
	if err != nil || r.State().Running {
		t.Fatal(err, r.State())
	}
}

func TestAHooksErrorFailsTheTask(t *testing.T) {
	r := newRig(t, nil)
	s := pvetest.New(t, pvetest.Hooks{Rollback: func(string) error { return errors.New("disk on fire") }})
	r.guest.URL, r.guest.Fingerprint = s.URL, s.Fingerprint
	r.fails(r.reset(), "disk on fire", "qm unlock 100")
}

func TestTheDriverTakesASnapshotAndRollsBackToIt(t *testing.T) {
	calls := make(chan string, 8)
	s := pvetest.New(t, pvetest.Hooks{
		Snapshot: func(name string) error { calls <- "snapshot " + name; return nil },
		Rollback: func(name string) error { calls <- "rollback " + name; return nil },
		Start:    func() error { calls <- "start"; return nil },
		Stop:     func() error { calls <- "stop"; return nil },
	})
	s.Set(func(k *knobs) { k.Privileges = append(k.Privileges, "VM.Snapshot") })
	flags := driver.Flags{"url": s.URL, "vmid": 100, "snapshot": "clean", "token-file": s.TokenFile, "ca": s.CAFile}
	m := driver.Machine{Timeout: time.Minute, Logf: t.Logf}
	if _, err := (Driver{}).Check(t.Context(), m, flags); !errors.Is(err, errNoSnapshot) {
		t.Fatal(err)
	}
	flags["take-snapshot"] = true
	checked, err := Driver{}.Check(t.Context(), m, flags)
	if err != nil || !checked.NewBaseline {
		t.Fatal(checked, err)
	}
	if again, err := (Driver{}).Check(t.Context(), m, flags); err != nil || again.NewBaseline {
		t.Fatal("a snapshot that was there already is no new baseline:", again, err)
	}
	m.Settings, _ = json.Marshal(checked.Settings)
	if fresh, err := (Driver{}).Reset(t.Context(), m); err != nil || fresh.To != "snapshot clean of Proxmox guest 100" {
		t.Fatal(fresh, err)
	}
	close(calls)
	var got []string
	for call := range calls {
		got = append(got, call)
	}
	if want := []string{"snapshot clean", "stop", "rollback clean", "start"}; !slices.Equal(got, want) {
		t.Fatalf("%q; want %q", got, want)
	}
}
