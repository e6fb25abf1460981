//go:build linux

package main

import (
	"errors"
	"strings"
	"time"
)

// pool times a trivial job on a local VM that is replaced after every run, with the default wheel set and without it.
func (b *bench) pool() {
	build := []string{"build", "--size", "4GiB"}
	if b.cache != "" {
		build = append(build, "--cache", b.cache)
	}
	b.do("playpen-reimage", append(build, "clean")...)
	b.do("playpen-reimage", "setup", "--driver", "qemu", "--image", "clean",
		"--accel", b.accel, "--when", "every-run", "vm")
	defer b.do("playpen", "revoke", "--yes", "vm")
	b.do("playpen", "wheels", "add", "--for", "vm", "pandas", "matplotlib")
	defer b.do("playpen", "wheels", "remove", "default")

	began := time.Now()
	b.do("playpen-reimage", "reset", "vm")
	b.note("After the wheel set was added, the pool took %s to boot its image and prepare the set, once.",
		show(time.Since(began)))

	write("found.py", "import importlib.util\nprint(bool(importlib.util.find_spec('pandas')))\n")
	job := func(name, wheels, want string) racer {
		var printed string
		return racer{
			name: name,
			before: func() {
				await("the VM is idle", func() bool { return strings.Contains(b.do("playpen", "machines", "vm"), "idle") })
			},
			do: func() { printed = b.do("playpen", "run", "--on", "vm", "--wheels", wheels, "found.py") },
			after: func() {
				if printed != want {
					check(errors.New("the job did not get the wheel set that it asked for"))
				}
			},
		}
	}
	compare("A trivial job on a pool under `every-run`, with a wheel set of pandas and matplotlib", b.rounds, rest,
		job("", "default", "True\n"), job("The same with no wheel set", "none", "False\n"))
}
