//go:build linux

package e2e

import (
	"strings"
	"testing"
)

func TestRunsAreFoundByTheirLabelsAndShowTheirCode(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	script := "#!/usr/bin/env python3\n\"\"\"Doc\nstring.\"\"\"\n" +
		"from os import (\n  sep,\n)\n# A comment.\n\nprint(6 * 7)\n"
	r.playpen("run", "--label", "task=a,b", "--label", "by=é x", r.write("one.py", script)).exits(0)
	r.playpen("show", "--code", "last").exits(0).prints(script)
	r.playpen("start", "--label", "task=notes", "--label", "by=me", "notes").exits(0)
	r.playpen("cell", "--label", "by=you", "-c", "import os\n1 / 0", "notes").exits(1)
	r.playpen("show", "--code", "last").exits(0).prints("import os\n1 / 0")
	r.playpen("exec", "notes", "echo", "a b").exits(0)
	r.playpen("show", "--code", "last").exits(0).prints("echo 'a b'\n")

	for filter, want := range map[string]string{
		"--label|task=a,b": "print(6 * 7)", "--label|by=é x": "print(6 * 7)", "--label|task=a": "",
		"--label|task=notes|--label|by=me": "echo;start", "--label|by=you|--workspace|NOTES": "1 / 0",
		"--state|Failed|--on|LAPTOP|--since|1h": "1 / 0", "--state|running": "", "--on|other": "",
		"--since|2999-01-01": "", "--since|2001-01-01|--limit|2": "echo;1 / 0",
	} {
		var got []string
		args := append([]string{"runs", "--json"}, strings.Split(filter, "|")...)
		for _, run := range decode[[]struct {
			Title   string
			Command []string
		}](r.playpen(args...).exits(0)) {
			got = append(got, map[bool]string{true: run.Command[0], false: run.Title}[run.Title == ""])
		}
		if strings.Join(got, ";") != want {
			t.Errorf("%s finds %q, want %q", filter, got, want)
		}
	}
	r.playpen("runs").exits(0).shows("notes      cell").shows("print(6 * 7)")
	r.playpen("runs", "--state", "done").fails().says("is not a state", "succeeded")
	r.sh("true", "--label", "task").exits(125).says("has no value")
	r.sh("true", "--label", "task="+strings.Repeat("x", 252)).exits(125).says("over 256 bytes")

	r.playpen("stop", "notes").exits(0)
	r.playpen("start", "notes").exits(0)
	r.playpen("exec", "notes", "true").exits(0)
	if strings.Contains(r.playpen("show", "--json", "last").exits(0).stdout.String(), "task") {
		t.Error("a label has outlasted the stop of its workspace")
	}
	r.sh("true", "--label", "task=last").exits(0)

	// Labels stay on the host.
	r.playpen("verify", "--export", "proof", "last").exits(0)
	r.start("sh", "-c", `grep -rq task "machine laptop" || for f in proof/*.json; do tr '"' '\n' <$f | base64 -di; done 2>/dev/null | grep -q task`).exits(1)
}
