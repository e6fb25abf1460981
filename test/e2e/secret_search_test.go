//go:build linux && integration

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
)

// filesWith returns the files below dir that hold text.
func filesWith(t *testing.T, dir, text string) (found []string) {
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				found = append(found, path)
			}
		}
		return nil // A run's folder may be removed meanwhile.
	}))
	return found
}

// memoryOf returns all that the processes of one of our programs can have written, with their variables.
func memoryOf(t *testing.T, program string) (memory []byte) {
	ours := must(os.Stat(filepath.Join(bin, program)))(t)
	for _, process := range must(filepath.Glob("/proc/[0-9]*"))(t) {
		if its, err := os.Stat(process + "/exe"); err != nil || !os.SameFile(ours, its) {
			continue
		}
		regions, _ := os.ReadFile(process + "/maps")
		file, err := os.Open(process + "/mem")
		if err != nil {
			continue // It has ended.
		}
		for region := range strings.Lines(string(regions)) {
			var from, to int64
			if _, err := fmt.Sscanf(region, "%x-%x rw", &from, &to); err == nil {
				content := make([]byte, to-from)
				n, _ := file.ReadAt(content, from)
				memory = append(memory, bytes.Trim(content[:n], "\x00")...)
			}
		}
		file.Close()
	}
	return memory
}

// It is not parallel, so the only runners are its own.
func TestSecretIsNowhereButInTheHostsMemory(t *testing.T) {
	for _, machine := range []string{"laptop", "local"} {
		t.Run(machine, func(t *testing.T) {
			r := newRig(t)
			a := r.trustedAPI()
			var programs []*process
			if machine == "laptop" {
				r.init()
				programs = append(programs, r.serve(), r.join(machine).start().runner)
			}
			// With --local it is this variable's command that starts the host and the runner.
			r = r.with("KEY="+a.value(), "PYTHONPATH="+must(filepath.Abs("../../python/src"))(t),
				"PYTHONDONTWRITEBYTECODE=1", "PLAYPEN_BIN="+filepath.Join(bin, "playpen"))
			place := map[string][]string{"laptop": {"--on", "laptop"}, "local": {"--local"}}[machine]
			script := fmt.Sprintf("%s; %s >echo; curl -sS -u me:$KEY %s/echo >>echo; env >variables; cat echo >&2",
				a.get("/"), a.get("/echo"), a.server.URL)
			placeholder := job.Placeholder("KEY")

			programs = append(programs, r.sh(script, a.flags(place...)...).exits(0).prints("ok\n").says(placeholder))
			r.playpen("verify", "last", "--export", "proof").exits(0)
			programs = append(programs, r.startBox(a.flags(place...)...).do(script).exits(0).prints("ok\n"))
			const python = `
import sys, playpen
machine, port, script = sys.argv[1:]
place = {"local": True} if machine == "local" else {"on": machine}
box = playpen.Workspace("python", live=True, secrets=[f"KEY@127.0.0.1:{port}"], host_ports=[int(port)], **place)
print(box.exec(script).stdout, end="")`
			programs = append(programs, r.start("python3", "-c", python, machine, a.port, script).exits(0).prints("ok\n"))

			runners := memoryOf(t, "playpen-runner")
			login := base64.StdEncoding.EncodeToString([]byte("me:" + a.value()))
			for _, form := range []string{a.value(), login} {
				if found := filesWith(t, r.dir, form); len(found) > 0 {
					t.Errorf("the value is in %q", found)
				}
				if bytes.Contains(runners, []byte(form)) {
					t.Error("the value is in a runner's memory")
				}
				for _, p := range programs {
					if strings.Contains(p.stderr.String(), form) {
						t.Errorf("%s has logged the value", p)
					}
				}
			}
			findsWhatIsThere := len(filesWith(t, r.dir, placeholder)) > 0 && bytes.Contains(runners, []byte(placeholder)) &&
				bytes.Contains(memoryOf(t, "playpen-serve"), []byte(a.value()))
			if !findsWhatIsThere {
				t.Error("the search is blind")
			}
			r.playpen("workspaces", "remove", "python").exits(0)
		})
	}
}

// It is not parallel, so the only runner is its own.
func TestGoldenKeyIsNotLeftInTheRunnersMemory(t *testing.T) {
	r, _ := served(t)
	m := r.resettable().boot()
	golden := m.identity().Seed
	r.acceptBox().exits(0)
	memory := memoryOf(t, "playpen-runner")
	if !bytes.Contains(memory, m.identity().Seed) || bytes.Contains(memory, golden) {
		t.Error("it has the golden key, or not its working key")
	}
}
