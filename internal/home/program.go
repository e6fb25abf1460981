package home

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Program returns the path of another of Playpen's programs: the one beside this
// one, which is of the same version, or else the one on $PATH.
func Program(name string) (string, error) {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither beside this program nor on $PATH; copy it there from bin/ after `make build`", name)
	}
	return path, nil
}
