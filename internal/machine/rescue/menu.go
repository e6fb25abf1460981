// Package rescue is the program of a rescue system, on a stick or booted over the network. It finds the machine's
// disk, and captures it to the host or restores it from there.
package rescue

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/text"
)

// A Bar shows progress.
type Bar interface {
	Update(stage string, done, total int64)
	Clear()
}

// A Menu talks to the person at the machine.
type Menu struct {
	Identity uplink.Identity
	In       io.Reader
	Out      io.Writer
	Bar      Bar
	Disks    func() ([]Disk, error)
	// Run runs a program on the same terminal.
	Run func(program string, args ...string) error
	// Typed is called for each line that is typed.
	Typed func()

	lines *bufio.Reader
}

const help = `  restore     put the disk back as a golden image has it
  verify      compare the disk with a golden image
  capture     send the disk to the host, as a new golden image
  host ADDR   reach the host at another address
  shell, reboot, poweroff
Add --quick to restore or verify to leave out free space.
A reset that is waiting begins by itself once the host is reached, unless you type.`

// Serve takes commands until the input or ctx ends.
func (m *Menu) Serve(ctx context.Context) {
	fmt.Fprintf(m.Out, "\nPlaypen rescue stick for %s. It runs from memory.\n%s\n", text.Line(m.Identity.Name), help)
	for ctx.Err() == nil {
		line, err := m.ask(ctx, "\nrescue> ")
		if err != nil {
			break
		}
		m.Typed()
		// A program that failed has said why.
		if err := m.obey(ctx, strings.Fields(line)); err != nil && !errors.As(err, new(*exec.ExitError)) {
			m.say("%v", err)
		}
	}
}

func (m *Menu) obey(ctx context.Context, words []string) error {
	if len(words) == 2 && strings.TrimPrefix(words[0], "--") == "host" { // Errors name the flag.
		m.Identity = m.Identity.At(words[1])
		return nil
	}
	switch strings.Join(words, " ") {
	case "restore", "restore --quick", "verify", "verify --quick":
		return m.compare(ctx, words[0], len(words) == 2)
	case "capture":
		return m.capture(ctx)
	case "shell":
		return m.Run("bash", "--login")
	case "reboot", "poweroff":
		m.say("take the stick out now, so that the machine's own system cannot change it")
		return m.Run("systemctl", words[0], "--force")
	}
	fmt.Fprintln(m.Out, help)
	return nil
}

func (m *Menu) say(format string, args ...any) {
	m.Bar.Clear()
	fmt.Fprintln(m.Out, text.Line(fmt.Sprintf(format, args...)))
}

func (m *Menu) ask(ctx context.Context, prompt string) (string, error) {
	if m.lines == nil {
		m.lines = bufio.NewReader(m.In)
	}
	fmt.Fprint(m.Out, prompt)
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = m.lines.ReadString('\n')
		done <- err
	}()
	select {
	case err := <-done:
		return strings.TrimSpace(line), err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
