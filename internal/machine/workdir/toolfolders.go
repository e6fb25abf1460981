//go:build linux

package workdir

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// toolFolders are where version control, package managers and other tools keep their own state.
var toolFolders = []string{
	".git", ".hg", ".svn", "node_modules", ".venv", "__pycache__", "__pypackages__",
	".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".pixi", ".ipynb_checkpoints",
	".cache", ".npm", ".pnpm-store", ".parcel-cache", ".turbo", ".gradle", ".ccache", ".terraform",
}

// environmentMarks are what a virtualenv and a conda environment hold, whatever their own names are.
var environmentMarks = []string{"pyvenv.cfg", "conda-meta"}

// environmentParts are what such an environment consists of. Anything else in its folder may be a result, as after
// `python -m venv .`.
var environmentParts = []string{
	"pyvenv.cfg", "conda-meta", "bin", "sbin", "lib", "lib64", "libexec", "include", "share", "etc", "man", "ssl",
	"compiler_compat", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu", "CACHEDIR.TAG", ".gitignore", ".lock",
}

// belongsToTool reports whether an entry of the working folder holds a tool's files and no results. Those are
// collected only if a glob spells out the folder's name, so that they cannot crowd out the real outputs.
func belongsToTool(work, name string, e fs.DirEntry, globs []string) bool {
	if e.IsDir() && slices.Contains(toolFolders, e.Name()) {
		return !spellsOut(globs, e.Name())
	}
	parent := filepath.Dir(name)
	if !slices.Contains(environmentParts, e.Name()) || spellsOut(globs, e.Name()) ||
		spellsOut(globs, filepath.Base(parent)) {
		return false
	}
	return slices.ContainsFunc(environmentMarks, func(mark string) bool {
		_, err := os.Lstat(filepath.Join(work, parent, mark))
		return err == nil
	})
}

// spellsOut reports whether a glob that asks for files has that name between its slashes.
func spellsOut(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return !strings.HasPrefix(glob, "!") && slices.Contains(strings.Split(glob, "/"), name)
	})
}
