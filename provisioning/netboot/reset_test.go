package netboot

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/job"
	"playpen/provisioning/driver"
)

// A scriptedLaptop plays events, one for each time that it is looked at, and a minute apart.
type scriptedLaptop struct {
	driver.Laptop
	boot   *boot
	events []string
	runner driver.Runner
	rescue driver.Rescue
	asked  int
	last   time.Time
}

func (l *scriptedLaptop) AskToRestart()                { l.asked++ }
func (l *scriptedLaptop) Touch()                       {}
func (l *scriptedLaptop) Advance(string, int64, int64) {}

func (l *scriptedLaptop) Runner() driver.Runner {
	if l.runner.IsConnected() {
		l.runner.Heard = time.Now()
	}
	return l.runner
}

func (l *scriptedLaptop) Rescue() driver.Rescue {
	if len(l.events) == 0 || time.Since(l.last) < time.Minute {
		return l.rescue
	}
	event := l.events[0]
	l.events, l.last = l.events[1:], time.Now()
	switch event {
	case "runner":
		l.runner = driver.Runner{Since: time.Now(), Restarts: []string{mac}}
	case "user's-runner":
		l.runner = driver.Runner{Since: time.Now()}
	case "other-card":
		l.runner = driver.Runner{Since: time.Now(), Restarts: []string{"52:54:00:aa:bb:02"}}
	case "down":
		l.runner = driver.Runner{}
	case "request", "32-bit":
		l.boot.heardRequest(request{MAC: mac, Unsupported: event == "32-bit"})
	case "script":
		if err := l.boot.serveScript(io.Discard); err != nil {
			l.boot.fail(err)
		}
	case "download":
		l.boot.noteSent(9, 9)
	case "progress":
		l.rescue.Heard = time.Now()
	case "restored", "stick":
		l.rescue.Image, l.rescue.ByStick = "clean", event == "stick"
	case "wrong-disk":
		l.rescue.Failure = "no disk has that serial number"
	}
	return l.rescue
}

func TestAResetEndsWithItsStepAndCause(t *testing.T) {
	const boots = "request script download "
	for _, c := range []struct {
		events, want string
		asked        int
	}{
		{"", "no restart: for 2m no runner was connected", 0},
		{"user's-runner", "no restart: its runner is not root", 0},
		{"other-card", "no restart: its runner's computer has no network card " + mac, 0},
		{"runner", "no restart: its runner was asked, but stayed", 1},
		{"runner down", "no request from the firmware", 1},
		{"runner runner runner runner runner", "no request from the firmware", maxRestarts},
		{"runner down 32-bit", "no download: its firmware is neither", 1},
		{"runner down " + strings.Repeat("request ", 9), "no download: its firmware asked to boot", 1},
		{"runner down request script", "no download: it stopped fetching", 1},
		{"runner down " + boots, "no report: it fetched", 1},
		{"runner down " + boots + "progress", "no report: its rescue system began", 1},
		{strings.Repeat(boots, maxBoots+1), "no report: it began to load the rescue system 5 times", 0},
		{boots + "wrong-disk", "its rescue system gave up: no disk has", 0},
		// A long restore is no stall, and neither a missed offer, a power cut nor a thief's runner ends one.
		{"runner down " + boots + strings.Repeat("progress ", 9) + "restored", string(job.Asked), 1},
		{"runner runner down " + boots + "progress " + boots + "progress restored", string(job.Asked), 2},
		{"runner " + boots + strings.Repeat("progress runner ", 5) + "progress restored", string(job.Asked), 1},
		{"progress stick", string(job.DoneByHand), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := &scriptedLaptop{events: strings.Fields(c.events)}
			l.boot = &boot{laptop: l, files: &bootFile{}, invite: func() (string, error) { return "", nil }}
			m := driver.Machine{Laptop: l, Timeout: 2*time.Minute + time.Second/2}
			fresh, err := (&reset{Machine: m, settings: settings{MAC: mac}, boot: l.boot}).follow(t.Context(), nil)
			got := string(fresh.How)
			if err != nil {
				got = strings.Replace(err.Error(), "2m0.5s", "2m", 1)
			}
			if !strings.HasPrefix(got, c.want) || l.asked != c.asked {
				t.Errorf("%s: asked %d times, and got %q", c.events, l.asked, got)
			}
		})
	}
}

func TestThePowerComesBackThoughOffHasFailed(t *testing.T) {
	plug := filepath.Join(t.TempDir(), "plug")
	if err := os.WriteFile(plug, []byte("#!/bin/sh\necho $2 >>$0.log; [ $2 = on ]"), 0o700); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r := reset{Machine: driver.Machine{Name: "laptop", Laptop: &scriptedLaptop{}, Timeout: time.Hour}}
		r.Power = plug
		err := r.cyclePower(t.Context())
		if calls, _ := os.ReadFile(plug + ".log"); err == nil || string(calls) != "off\non\n" {
			t.Errorf("the plug was told %q: %v", calls, err)
		}
	})
}

func TestAMACAddressIsReadAsPeopleWriteIt(t *testing.T) {
	for given, want := range map[string]string{
		"52-54-00-AA-BB-01": mac, " 5254.00aa.bb01\r": mac, "": mac,
		"ff:ff:ff:ff:ff:ff": "", "52:54:00:aa:bb": "", "eth0": "", "52:54:00:aa:bb:01:02:03": "",
	} {
		if got, err := chooseCard(given, []string{mac}); got != want || (err == nil) != (want != "") {
			t.Errorf("%q is read as %q: %v", given, got, err)
		}
	}
	if got, err := chooseCard("", []string{mac, "52:54:00:aa:bb:02"}); err == nil {
		t.Errorf("of two cards it guesses %s", got)
	}
}
