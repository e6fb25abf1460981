//go:build linux

package workdir

import (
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
// The function has says whether the entry's folder holds another of that name.
func belongsToTool(name string, isFolder bool, globs []string, has func(sibling string) bool) bool {
	base := filepath.Base(name)
	if isFolder && slices.Contains(toolFolders, base) {
		return !spellsOut(globs, base)
	}
	if !slices.Contains(environmentParts, base) || spellsOut(globs, base) {
		return false
	}
	parent := filepath.Base(filepath.Dir(name))
	return !spellsOut(globs, parent) && slices.ContainsFunc(environmentMarks, has)
}

// spellsOut reports whether a glob that asks for files has that name between its slashes.
func spellsOut(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return !strings.HasPrefix(glob, "!") && slices.Contains(strings.Split(glob, "/"), name)
	})
}
