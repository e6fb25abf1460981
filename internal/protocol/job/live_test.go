package job

import (
	"maps"
	"strings"
	"testing"
)

var pinnedName = "set@sha256:" + strings.Repeat("a", 64)

func liveJob(action Action) Job {
	j := Job{ID: NewID(), Live: Live{Action: action, Start: 1}}
	j.Machine, j.Workspace = "one", Workspace{Name: "w", ID: NewID()}
	j.Entry.Path, j.Command = "s", []string{"s"}
	if action.HasStream() {
		j.Live.Key = "key"
	}
	if action == ActionForward {
		j.Live.Port = 80
	}
	return j
}

// policyChanges has a change for each setting that only a start may hold, by its name in a refusal.
var policyChanges = map[string]func(*Job){
	"memory":    func(j *Job) { j.Limits.Memory = 1 << 30 },
	"cpus":      func(j *Job) { j.Limits.MilliCPUs = 1000 },
	"pids":      func(j *Job) { j.Limits.Pids = 100 },
	"disk":      func(j *Job) { j.Limits.Disk = 1 << 30 },
	"net":       func(j *Job) { j.Network.Internet = true },
	"allow":     func(j *Job) { j.Network.Allow = []string{"example.org"} },
	"wheels":    func(j *Job) { j.Wheels = pinnedName },
	"container": func(j *Job) { j.Container = pinnedName },
}

func TestOnlyAStartMayHoldAPolicy(t *testing.T) {
	actions := []Action{ActionStart, ActionRun, ActionExec, ActionCell, ActionShell, ActionForward, ActionPut, ActionGet}
	for _, action := range actions {
		if err := liveJob(action).Validate(); err != nil {
			t.Errorf("%s: %v", action, err)
		}
		for setting, change := range policyChanges {
			j := liveJob(action)
			change(&j)
			if err := j.Validate(); (err == nil) != (action == ActionStart) {
				t.Errorf("%s with %s: %v", action, setting, err)
			}
		}
	}
}

func TestMalformedLiveJobIsRefused(t *testing.T) {
	for _, c := range []struct {
		action Action
		change func(*Job)
		says   string
	}{
		{"fly", func(*Job) {}, "there is no action"},
		{"", func(*Job) {}, "there is no action"},
		{ActionExec, func(j *Job) { j.Workspace = Workspace{} }, "needs a live workspace"},
		{ActionExec, func(j *Job) { j.Live.Start = 0 }, "needs a live workspace"},
		{ActionExec, func(j *Job) { j.Live.Key = "key" }, "no other job may"},
		{ActionShell, func(j *Job) { j.Live.Key = "" }, "must name a key"},
		{ActionForward, func(j *Job) { j.Live.Port = 0 }, "from 1 to 65535"},
		{ActionExec, func(j *Job) { j.Live.Path = "a\x00b" }, "not UTF-8 text"},
		{ActionRun, func(j *Job) { j.Entry.Path = "../s" }, "entry"},
		{ActionGet, func(j *Job) { j.Live.Start = 0 }, "the timeout must be"},
		{ActionExec, func(j *Job) { j.Live = Live{} }, "the timeout must be"},
	} {
		j := liveJob(c.action)
		c.change(&j)
		if err := j.Validate(); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%+v: %v, want %q", j.Live, err, c.says)
		}
	}
}

func TestEverySettingTellsPoliciesApart(t *testing.T) {
	changes := maps.Clone(policyChanges)
	changes["unconfined"] = func(j *Job) { j.Unconfined = true }
	changes["env"] = func(j *Job) { j.Env = map[string]string{"A": "1"} }
	var plain LivePolicy
	for setting, change := range changes {
		j := liveJob(ActionStart)
		change(&j)
		err := plain.CheckSame("w", j.LivePolicy())
		if err == nil || !strings.Contains(err.Error(), "("+setting+")") || j.LivePolicy().Digest() == plain.Digest() {
			t.Errorf("%s: %v", setting, err)
		}
	}
	one, other := plain, LivePolicy{Env: map[string]string{}}
	one.Network.Allow, other.Network.Allow = []string{"a.org", "b.org"}, []string{"b.org", "a.org"}
	if err := one.CheckSame("w", other); err != nil || one.Digest() != other.Digest() {
		t.Errorf("the order of the hosts counts: %v", err)
	}
}
