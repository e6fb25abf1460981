package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// runLocal runs the real playpen-runner for --local, under a new key each time. It
// reads its invitation from stdin, and stops when that closes, so it never outlives us.
func (s Server) runLocal(ctx context.Context, l *ledger.Ledger, card wire.Card) error {
	program, err := home.Program("playpen-runner")
	if err != nil {
		return err
	}
	token, err := l.Members.Reinvite(job.LocalMachine, card, time.Minute)
	if err != nil {
		return err
	}
	runner := exec.CommandContext(ctx, program, "--local-to", string(s.Home))
	runner.Env = []string{"PLAYPEN_RUNNER_HOME=" + string(s.Home.LocalRunner())}
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR"} { // Others may be secrets.
		if value, isSet := os.LookupEnv(name); isSet {
			runner.Env = append(runner.Env, name+"="+value)
		}
	}
	runner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := runner.StdinPipe()
	if err != nil {
		return err
	}
	runner.Cancel, runner.WaitDelay = stdin.Close, 10*time.Second
	stderr, err := runner.StderrPipe()
	if err != nil {
		return err
	}
	if err := runner.Start(); err != nil {
		return err
	}
	fmt.Fprintln(stdin, token)
	var cause error
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if words, ok := strings.CutPrefix(lines.Text(), "playpen-runner: "); ok {
			cause = errors.New(words)
		}
	}
	err = runner.Wait()
	switch {
	case cause != nil:
		return cause
	case err == nil:
		return errors.New("the local runner was stopped; try again")
	}
	return fmt.Errorf("the local runner ended (%v); try again", runner.ProcessState)
}
