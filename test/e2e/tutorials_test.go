//go:build linux && integration

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/test/pvetest"
)

// tutorialSteps returns the commands that a tutorial has the reader type on the host, in order.
func tutorialSteps(t *testing.T, name string) (steps []step) {
	t.Helper()
	fences, _ := splitPage(readPage(t, "docs/tutorials/"+name+".md"))
	for _, f := range fences {
		if f.language == "console" {
			steps = append(steps, stepsOf(t, f.body)...)
		}
	}
	return steps
}

// tutorialStep returns the first of those commands that starts with prefix.
func tutorialStep(t *testing.T, name, prefix string) step {
	t.Helper()
	for _, s := range tutorialSteps(t, name) {
		if s.startsWith(prefix) {
			return s
		}
	}
	t.Fatalf("the tutorial %s has no `%s`", name, prefix)
	return step{}
}

func (s step) startsWith(prefix string) bool { return strings.HasPrefix(s.command, prefix) }

// args returns the words after the program's name, with more flags before the last word.
func (s step) args(flags ...string) []string {
	words := strings.Fields(s.command)[1:]
	return slices.Insert(words, len(words)-1, flags...)
}

// check waits for p to succeed. It must have printed each line that is shown, in which … stands for any text.
func (s step) check(p *process) {
	p.t.Helper()
	p.exits(0)
	printed := p.stdout.String() + "\n" + p.stderr.String()
	for line := range strings.Lines(s.shown) {
		pattern := strings.ReplaceAll(strings.Join(strings.Fields(regexp.QuoteMeta(line)), " +"), "…", ".*")
		if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(printed) {
			p.t.Errorf("the tutorial shows %q, but `%s` printed\n%s", line, s.command, printed)
		}
	}
}

// follow takes a tutorial's step on loopback, with more pairs of old and new words if there are any.
// The file that a job leaves behind goes into the rig's folder, and the server runs in the foreground.
func (r *rig) follow(s step, replacements ...string) {
	r.t.Helper()
	r.programs = bin + ":"
	command := strings.NewReplacer(append(replacements, "/left-behind", `"`+r.path("left-behind")+`"`)...).
		Replace(s.command)
	switch {
	case s.command == "playpen-serve install": // TestPlainDebianJoinsByOneLine installs the service.
		r.serve()
		return
	case s.startsWith("playpen init"):
		command = regexp.MustCompile(`--address \S+`).
			ReplaceAllString(command, "--address 127.0.0.1 --port "+strconv.Itoa(r.port))
	}
	s.check(r.start("sh", "-c", command))
}

// The steps that need a real system are taken by TestALaptopsLife and TestAWiredLaptopResetsItself.
// Here a runner on this computer stands in for the laptop.
func TestTheLaptopTutorial(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, s := range tutorialSteps(t, "laptop") {
		switch {
		case s.startsWith("playpen-reimage build"):
			r.join("laptop").start("--allow-unconfined")
		case s.startsWith("playpen-reimage reset"):
			check(t, os.Remove(r.path("left-behind")))
		case !s.startsWith("playpen-reimage"):
			r.follow(s)
		}
	}
}

// TestABuiltImageWorksInsideTheProxmoxGuidesFence takes the steps that make the VM's disk.
// Here a runner on this computer stands in for the VM, and a double for Proxmox.
func TestTheProxmoxTutorial(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pve := pvetest.New(t, pvetest.Hooks{Rollback: func(string) error { return os.RemoveAll(r.path("left-behind")) }})
	r.write("proxmox-token", pve.Token)
	var vm *resettable
	for _, s := range tutorialSteps(t, "proxmox") {
		switch {
		case s.startsWith("chmod"), s.startsWith("playpen-reimage build"):
		case s.startsWith("playpen-reimage restore"):
			vm = &resettable{machine: r.join("sandbox"), flags: []string{"--allow-unconfined"}}
			vm.golden = r.read(vm.home.Identity())
			vm.boot()
		case s.startsWith("playpen-reimage setup"):
			url := regexp.MustCompile(`https://\S+`).FindString(s.command)
			r.follow(s, url, pve.URL, "AB:CD:EF", pve.Fingerprint)
		default:
			r.follow(s)
		}
		if strings.Contains(s.command, "touch /left-behind") {
			eventually(t, "Proxmox has rolled the VM back", func() bool {
				return strings.Contains(r.playpen("machines").line(), string(job.Returning))
			})
			vm.rollBack()
			vm.boot()
		}
	}
	if got := r.history("last").To; got != "snapshot golden of Proxmox guest 100" {
		t.Errorf("the last run came after a reset to %q", got)
	}
}
