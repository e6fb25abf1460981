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

// isToolFolder reports whether an entry of the working folder holds a tool's files and no results. Those are
// collected only if a glob spells out the folder's name, so that they cannot crowd out the real outputs.
func isToolFolder(work, name string, e fs.DirEntry, globs []string) bool {
	asksForIt := func(glob string) bool { return !strings.HasPrefix(glob, "!") && strings.Contains(glob, e.Name()) }
	holds := func(mark string) bool {
		_, err := os.Lstat(filepath.Join(work, name, mark))
		return err == nil
	}
	if !e.IsDir() || slices.ContainsFunc(globs, asksForIt) {
		return false
	}
	return slices.Contains(toolFolders, e.Name()) || slices.ContainsFunc(environmentMarks, holds)
}
