package debian

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// lookPath also tries the folders that Debian leaves out of a user's $PATH.
func lookPath(tool string) (path string, err error) {
	for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} {
		if path, err = exec.LookPath(dir + tool); err == nil {
			break
		}
	}
	return path, err
}

func (b builder) findTools() error {
	packageOf := map[string]string{
		"mmdebstrap": "mmdebstrap", "tar": "tar", "mke2fs": "e2fsprogs", "sgdisk": "gdisk", "mformat": "mtools",
	}
	if b.Rescue {
		packageOf["mksquashfs"] = "squashfs-tools"
	}
	if b.Script != nil {
		packageOf[emulator] = "qemu-system-x86"
	}
	if os.Geteuid() != 0 {
		packageOf["fakeroot"], packageOf["newuidmap"] = "fakeroot", "uidmap"
	}
	var missing []string
	for tool, name := range packageOf {
		if _, err := lookPath(tool); err != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return fmt.Errorf("tools for building are missing; run `sudo apt install %s`", strings.Join(missing, " "))
	}
	return nil
}

// run runs a tool in the build's folder. Its error holds what the tool said was wrong.
func (b builder) run(ctx context.Context, tool string, args ...string) error {
	return b.runUnder(ctx, nil, tool, args...)
}

// runAsRoot is run for a tool that sets or reads the owners of the new system's files.
func (b builder) runAsRoot(ctx context.Context, tool string, args ...string) error {
	if os.Geteuid() == 0 {
		return b.run(ctx, tool, args...)
	}
	wrapper := []string{"fakeroot", "-s", "owners"}
	if _, err := os.Stat(b.path("owners")); err == nil {
		wrapper = append(wrapper, "-i", "owners")
	}
	return b.runUnder(ctx, append(wrapper, "--"), tool, args...)
}

func (b builder) runUnder(ctx context.Context, wrapper []string, tool string, args ...string) error {
	path, err := lookPath(tool)
	if err != nil {
		return err
	}
	words := slices.Concat(wrapper, []string{path}, args)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), "LC_ALL=C")
	// Send SIGINT and not SIGKILL, so that mmdebstrap removes its mounts and its folder.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = time.Minute
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s failed (%w): %.400s", tool, err, firstError(string(out)))
	}
	return nil
}

// firstError picks apt's first error from a tool's output, or else the last line.
func firstError(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, line := range lines {
		if cause, ok := strings.CutPrefix(line, "E: "); ok {
			return cause
		}
	}
	return lines[len(lines)-1]
}
