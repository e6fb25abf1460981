//go:build linux && integration

package service

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const awkward = `/é "a" 'b' \n $HOME ${X} %h <&> ;#`

func TestSystemdReadsTheUnits(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "é $HOME 100% ;")
	check(t, os.WriteFile(program, nil, 0o700))
	runner, err := Runner{Program: program, Args: []string{"--host=" + awkward}, Dir: awkward, UID: 1000}.Unit()
	check(t, err)
	host, err := Host{Program: program, Dir: awkward, Path: "/bin"}.unit()
	check(t, err)
	for name, unit := range map[string][]byte{runnerName: runner, hostName: host} {
		check(t, os.WriteFile(filepath.Join(dir, name), unit, 0o644))
		verify := exec.Command("systemd-analyze", "verify", "--man=no", filepath.Join(dir, name))
		if out, err := verify.CombinedOutput(); err != nil || strings.Contains(string(out), name) {
			t.Errorf("%s: %v: %s", name, err, out)
		}
		// At this level it prints the unit as it understood it.
		dump := exec.Command(verify.Path, verify.Args[1:]...)
		dump.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug")
		if out, _ := dump.Output(); !strings.Contains(string(out), "_HOME="+awkward+"\n") {
			t.Errorf("%s: the folder is not in\n%s", name, out)
		}
	}
}

func TestPythonReadsThePropertyList(t *testing.T) {
	plist, err := Host{Program: awkward + "/serve", Dir: awkward, Path: awkward + ":/bin"}.plist()
	check(t, err)
	python := exec.Command("python3", "-c",
		"import json, plistlib, sys; json.dump(plistlib.loads(sys.stdin.buffer.read()), sys.stdout)")
	python.Stdin = strings.NewReader(string(plist))
	out, err := python.Output()
	check(t, err)
	var got struct {
		Label, StandardErrorPath string
		ProgramArguments         [1]string
		EnvironmentVariables     map[string]string
		RunAtLoad, KeepAlive     bool
	}
	check(t, json.Unmarshal(out, &got))
	if got.Label != agentLabel || got.ProgramArguments[0] != awkward+"/serve" ||
		got.StandardErrorPath != awkward+"/serve.log" || !got.RunAtLoad || !got.KeepAlive ||
		got.EnvironmentVariables["PLAYPEN_HOME"] != awkward || got.EnvironmentVariables["PATH"] != awkward+":/bin" {
		t.Errorf("%+v", got)
	}
}
