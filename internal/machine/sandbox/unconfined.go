//go:build linux

package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// supervisorName is the argv[0] by which Init knows that it watches an unconfined job.
const supervisorName = "playpen-unconfined"

// NewUnconfined is New with no confinement at all: the command runs as our own user
// and sees the whole machine. Its descendants are killed when it ends, but it can
// have a service manager start what it likes.
func NewUnconfined(spec Spec) (*Sandbox, error) {
	env := map[string]string{"HOME": spec.Home, "PATH": spec.Home + "/.local/bin:" + spec.commands(spec.Wheels), "USER": strconv.Itoa(os.Getuid())}
	if me, err := user.Current(); err == nil {
		env["USER"] = me.Username
	}
	s, err := start(supervisorName, spec, &syscall.SysProcAttr{Setsid: true})
	if err != nil {
		return nil, fmt.Errorf("cannot start the job: %w", err)
	}
	s.supervised, s.env = true, env
	return s, nil
}

// supervise is Init for an unconfined job. With no PID namespace to do it, it kills
// what the job leaves behind itself.
func supervise() {
	runtime.LockOSThread() // The thread that joins the cgroups must start the command.
	signal.Notify(make(chan os.Signal, 1))
	syscall.CloseOnExec(3)
	control := os.NewFile(3, "runner")
	runner, reports := json.NewDecoder(control), json.NewEncoder(control)
	spec, err := takeOrders(runner)
	err = errors.Join(err, unix.Close(parcelFile), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	var launch Launch
	if err != nil || reports.Encode(report{}) != nil || runner.Decode(&launch) != nil {
		os.Exit(1)
	}
	killWhenTold := sync.OnceFunc(func() {
		go func() {
			_ = runner.Decode(new(bool))
			killDescendants()
			os.Exit(0)
		}()
	})
	exit := execute(spec, launch, false, killWhenTold)
	killWhenTold() // The command may not have started.
	finish(reports, exit)
	select {}
}

// killDescendants kills our children, and theirs as they become ours, until none is left.
func killDescendants() {
	for {
		stats, _ := filepath.Glob("/proc/[0-9]*/stat")
		for _, path := range stats {
			stat, _ := os.ReadFile(path)
			// The name, in brackets, may hold anything. The state and the parent follow it.
			if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == strconv.Itoa(os.Getpid()) {
				pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		// Never block: execute may reap the one that was killed, and leave us waiting for orphans that were not.
		for reaped := 1; reaped > 0; {
			var err error
			if reaped, err = syscall.Wait4(-1, nil, syscall.WNOHANG, nil); errors.Is(err, syscall.ECHILD) {
				return
			}
		}
		time.Sleep(time.Millisecond)
	}
}
