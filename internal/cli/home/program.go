package home

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Self returns the path of this program, with links followed.
func Self() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Program returns the path of another of Playpen's programs: the one beside this
// one, which is of the same version, or else the one on $PATH.
func Program(name string) (string, error) {
	if self, err := Self(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither beside this program nor on $PATH; copy it there from bin/ after `make build`",
			name)
	}
	return path, nil
}

// LinuxProgram returns the path of one of Playpen's programs for another machine, which
// runs Linux on arch: NAME-linux-ARCH beside this one or in ../lib/playpen, or else
// this computer's own, if that fits.
func LinuxProgram(name, arch string) (string, error) {
	self, err := Self()
	if err != nil {
		return "", err
	}
	file, bin := name+"-linux-"+arch, filepath.Dir(self)
	lib := filepath.Join(bin, "..", "lib", "playpen")
	for _, dir := range []string{bin, lib} {
		if info, err := os.Stat(filepath.Join(dir, file)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(dir, file), nil
		}
	}
	if runtime.GOOS == "linux" && runtime.GOARCH == arch {
		return Program(name)
	}
	return "", fmt.Errorf("%s is neither in %s nor in %s; copy it there from bin/ after `make build`", file, bin, lib)
}

// Runners returns the path of the runner for each architecture that this host has one for, and why it lacks the others.
func Runners() (paths map[string]string, missing []error) {
	paths = map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		if path, err := LinuxProgram("playpen-runner", arch); err == nil {
			paths[arch] = path
		} else {
			missing = append(missing, fmt.Errorf("there is no runner for %s: %w", arch, err))
		}
	}
	return paths, missing
}
