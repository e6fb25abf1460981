package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
)

// prepareLocal sets the host up for a run on this computer, if it is not set up yet.
func prepareLocal(ctx context.Context, h home.Host) error {
	if runtime.GOOS != "linux" {
		return errors.New("--local needs Linux for its sandbox; add a Linux machine or VM with `playpen invite NAME`")
	}
	if h.Exists() {
		retireUnlikeServer(ctx, h)
		return nil
	}
	_, err := h.Init(home.Network{})
	return err
}

// retireUnlikeServer stops a server that --local started under other limits or priorities than ours, which
// our job would inherit. One that is running another's job serves ours too, and stops when it is next idle.
func retireUnlikeServer(ctx context.Context, h home.Host) {
	started, err := os.ReadFile(h.LocalCaller())
	if err != nil || string(started) == inheritance() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	server := socket.Client(h.Socket())
	for asked := false; ; asked = true {
		status, err := server.Status(ctx)
		if err != nil || !status.OnDemand {
			return
		}
		if !asked {
			_ = server.StepAside(ctx)
		}
		if status.Machines[job.LocalMachine] == job.Busy {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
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
	if err := os.WriteFile(h.LocalCaller(), []byte(inheritance()), 0o600); err != nil {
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
