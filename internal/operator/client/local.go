package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
)

// prepareLocal sets the host up for a run on this computer, if it is not set up yet.
func prepareLocal(ctx context.Context, h home.Host, note func(string)) error {
	if runtime.GOOS != "linux" {
		return errors.New("--local needs Linux for its sandbox; add a Linux machine or VM with `playpen invite NAME`")
	}
	if h.Exists() {
		return replaceUnlikeServer(ctx, h, note)
	}
	_, err := h.Init(home.Network{})
	return err
}

// An inheritance is the limits and priorities that a process passes on to its children. Most of them can be lowered
// but not raised again, so a server cannot shake off those of the command that started it.
type inheritance struct {
	// Allowances are the ones that can be compared. A higher number allows more.
	Allowances []uint64
	Other      string
}

func (i inheritance) allowsLessThan(other inheritance) bool {
	for n := range min(len(i.Allowances), len(other.Allowances)) {
		if i.Allowances[n] < other.Allowances[n] {
			return true
		}
	}
	return false
}

// replaceUnlikeServer stops a server that --local started under other limits or priorities than ours, which our job
// would inherit. If the server is busy, it waits only if the job would otherwise be allowed less than we are.
func replaceUnlikeServer(ctx context.Context, h home.Host, note func(string)) error {
	ours, server := ownInheritance(), socket.Client(h.Socket())
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		var theirs inheritance
		data, _ := os.ReadFile(h.LocalCaller())
		known := json.Unmarshal(data, &theirs) == nil
		if !known || reflect.DeepEqual(theirs, ours) {
			return nil
		}
		status, err := server.Status(ctx)
		if err != nil || !status.OnDemand {
			return nil //nolint:nilerr // The submission reports a server that does not answer.
		}
		switch {
		case len(status.LiveLocally) > 0: // The server stays for as long as they do.
			if note != nil && theirs.allowsLessThan(ours) {
				note("this run has the tighter limits or lower priority of the command that started the live workspace " +
					status.LiveLocally[0] + "; stop that to lift them")
			}
			return nil
		case status.Machines[job.LocalMachine] != job.Busy:
			_ = server.StepAside(ctx)
		case !theirs.allowsLessThan(ours):
			return nil
		case note != nil:
			note("waiting for another local run, whose tighter limits or lower priority this one would inherit")
			note = nil
		}
	}
	return context.Cause(ctx)
}

// startServer starts a playpen-serve that outlives us and stops by itself when idle. It
// closes its stdout once it listens, or writes there why it cannot.
func startServer(ctx context.Context, h home.Host) error {
	program, err := home.Program("playpen-serve")
	if err != nil {
		return err
	}
	log, err := os.OpenFile(h.LocalLog(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	ready, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	ours, _ := json.Marshal(ownInheritance())
	if err := os.WriteFile(h.LocalCaller(), ours, 0o600); err != nil {
		return err
	}
	if err := keepFilesFromChildren(); err != nil {
		return err
	}
	serve := exec.Command(program, "--on-demand")
	serve.Dir = "/"
	serve.Env = append(os.Environ(), "PLAYPEN_HOME="+string(h), home.PasswordVariable+"=")
	serve.Stdout, serve.Stderr = stdout, log
	serve.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = serve.Start()
	stdout.Close()
	if err != nil {
		return err
	}
	go func() { _ = serve.Wait() }()

	_ = ready.SetReadDeadline(time.Now().Add(time.Minute))
	defer context.AfterFunc(ctx, func() { ready.Close() })()
	failure, err := io.ReadAll(io.LimitReader(ready, 4096))
	switch {
	case err != nil:
		return fmt.Errorf("playpen-serve did not start: %w; see %s", err, h.LocalLog())
	case len(failure) > 0:
		return errors.New(strings.TrimSpace(string(failure)))
	}
	return nil
}
