// Package service has the system start Playpen's programs: the runner under systemd, and
// playpen-serve under a user's systemd or launchd. Every change can be repeated and undone.
package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"playpen/internal/protocol/text"
	"playpen/storage"
)

// A System is the computer that is changed.
type System struct {
	// root goes before every path that is read or written.
	root string
	run  func(ctx context.Context, words ...string) error
}

// This returns the computer that we run on.
func This() System { return System{root: "/", run: run} }

func run(ctx context.Context, words ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	program := words[0]
	for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} { // su leaves these out of $PATH.
		if path, err := exec.LookPath(dir + words[0]); err == nil {
			program = path
			break
		}
	}
	if out, err := exec.CommandContext(ctx, program, words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("`%s` failed (%w): %.400s", text.Command(words), err,
			strings.Join(strings.Fields(string(out)), " "))
	}
	return nil
}

// systemctl runs systemctl once for each line of arguments, and stops at the first failure.
func (s System) systemctl(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		if err := s.run(ctx, strings.Fields("systemctl "+line)...); err != nil {
			return err
		}
	}
	return nil
}

func (s System) path(name string) string { return filepath.Join(s.root, name) }

func (s System) has(name string) bool {
	_, err := os.Lstat(s.path(name))
	return err == nil
}

// write puts a file in place in one step. Whatever the umask, all can read it and
// enter the folders made for it, as a service may run as another user.
func (s System) write(name string, data []byte, mode fs.FileMode) error {
	if err := s.makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	if err := storage.WriteFile(s.path(name), data, mode); err != nil {
		return err
	}
	return os.Chmod(s.path(name), mode)
}

func (s System) makeDir(name string) error {
	if s.has(name) || name == filepath.Dir(name) {
		return nil
	}
	if err := s.makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(s.path(name), 0o755), os.Chmod(s.path(name), 0o755))
}

// remove returns those of the files that were there.
func (s System) remove(names ...string) (removed []string, _ error) {
	for _, name := range names {
		if err := storage.Remove(s.path(name)); err == nil {
			removed = append(removed, name)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return removed, err
		}
	}
	return removed, nil
}

// checkText refuses what neither a unit nor a property list can hold.
func checkText(values ...string) error {
	for _, v := range values {
		if !utf8.ValidString(v) || strings.ContainsFunc(v, unicode.IsControl) {
			return fmt.Errorf("%q has a control character or is not UTF-8, which a service cannot be given; rename it", v)
		}
	}
	return nil
}
