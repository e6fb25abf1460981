package main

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

	"playpen/internal/home"
	"playpen/internal/job"
)

// prepareLocal sets the host up if it is not, and has it started when it is needed.
func (o *operator) prepareLocal() error {
	if runtime.GOOS != "linux" {
		return errors.New("--local needs Linux for its sandbox; add a Linux machine or VM with `playpen invite NAME`")
	}
	o.StartHost = o.startHost
	if o.home.Exists() {
		o.retireUnlikeServer()
		return nil
	}
	_, err := o.home.Init(home.Network{})
	return err
}

// retireUnlikeServer stops a server that --local started under other limits or priorities than ours, which
// our job would inherit. One that is running another's job serves ours too, and stops when it is next idle.
func (o operator) retireUnlikeServer() {
	started, err := os.ReadFile(o.home.LocalCaller())
	if err != nil || string(started) == inheritance() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for asked := false; ; asked = true {
		status, err := o.Socket.Status(ctx)
		if err != nil || !status.OnDemand {
			return
		}
		if !asked {
			_ = o.Socket.StepAside(ctx)
		}
		if status.Machines[job.LocalMachine] == job.Busy {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// startHost starts a playpen-serve that outlives us and stops by itself when idle. It
// closes its stdout once it listens, or writes there why it cannot.
func (o operator) startHost(ctx context.Context) error {
	program, err := home.Program("playpen-serve")
	if err != nil {
		return err
	}
	log, err := os.OpenFile(o.home.LocalLog(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	ready, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	if err := os.WriteFile(o.home.LocalCaller(), []byte(inheritance()), 0o600); err != nil {
		return err
	}
	if err := keepFilesFromChildren(); err != nil {
		return err
	}
	serve := exec.Command(program, "--on-demand")
	serve.Dir, serve.Env = "/", append(os.Environ(), "PLAYPEN_HOME="+string(o.home), home.PasswordVariable+"=")
	serve.Stdout, serve.Stderr, serve.SysProcAttr = stdout, log, &syscall.SysProcAttr{Setsid: true}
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
		return fmt.Errorf("playpen-serve did not start: %w; see %s", err, o.home.LocalLog())
	case len(failure) > 0:
		return errors.New(strings.TrimSpace(string(failure)))
	}
	return nil
}
