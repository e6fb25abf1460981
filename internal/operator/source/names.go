package source

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"playpen/internal/protocol/job"
	"playpen/storage/tree"
)

// whyUnsafe says why a change can never be applied, given the tree that it is part of. It may say nothing.
func whyUnsafe(c tree.Change, after *tree.Index) string {
	switch {
	case namesGit(c.Path):
		return "it is in .git"
	case isInBareRepository(c.Path, after):
		return "git would take its folder for a repository"
	case c.New.Kind != tree.Link:
		return ""
	case namesGit(c.New.Target):
		return "a link into .git"
	case !staysInside(c.Path, c.New.Target):
		return "a link that leads out of the folder"
	}
	return ""
}

// isInBareRepository reports whether git, when run in a folder above the path, would obey the settings in there.
func isInBareRepository(name string, x *tree.Index) bool {
	has := func(name string) bool {
		_, isThere := x.Find(name)
		return isThere || len(x.Below(name)) > 0
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if has(dir+"/HEAD") && (has(dir+"/commondir") || has(dir+"/objects") && has(dir+"/refs")) {
			return true
		}
	}
	return false
}

// namesGit reports whether any file system would take a part of the path for ".git". HFS+ ignores invisible
// characters. NTFS and FAT ignore dots and spaces at the end, have a short name for it, and part names at a backslash.
func namesGit(name string) bool {
	visible := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	for part := range strings.FieldsFuncSeq(visible, func(r rune) bool { return r == '/' || r == '\\' }) {
		part, _, _ = strings.Cut(part, ":")
		if part = strings.TrimRight(part, ". "); strings.EqualFold(part, ".git") || strings.EqualFold(part, "git~1") {
			return true
		}
	}
	return false
}

// staysInside reports whether a link's target is in the folder. It may go up only at its start, because a ".." that
// follows another link could lead anywhere.
func staysInside(link, target string) bool {
	depth, wentDown := strings.Count(link, "/"), false
	for part := range strings.SplitSeq(target, "/") {
		switch part {
		case "", ".":
		case "..":
			if depth--; depth < 0 || wentDown {
				return false
			}
		default:
			wentDown = true
		}
	}
	return !path.IsAbs(target) && !strings.ContainsRune(target, 0)
}

// buildFiles matches the names of files that installers, test runners, editors and CI systems execute or obey,
// beside those that are escaped in outputs.
const buildFiles = `(?i)^(setup\.(py|cfg)|pyproject\.toml|(pytest|tox)\.ini|noxfile\.py|.*\.pth|package\.json|` +
	`.*\.config\.[cm]?[jt]s|(gnu)?makefile|justfile|cmakelists\.txt|build\.rs|.*\.gradle(\.kts)?|gemfile|rakefile|` +
	`dockerfile|(docker-)?compose\.ya?ml|jenkinsfile|.*-pipelines\.ya?ml|(flake|shell|default)\.nix|.*\.desktop)$`

// newActsByItself returns a function that reports whether a tool acts on a file without being asked to.
func newActsByItself() func(name string) bool {
	isBuildFile := regexp.MustCompile(buildFiles).MatchString
	return func(name string) bool {
		return isBuildFile(path.Base(name)) || slices.ContainsFunc(strings.Split(name, "/"), job.IsActiveName)
	}
}
