// Package ignore decides which files of a folder are sent to a machine. It leaves out clutter, well-known
// credentials, and what the folder's .gitignore files list. A .playpenignore and --exclude have the last word,
// but they bring a credential back only by spelling out its name.
package ignore

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/pattern"
)

// A Reason says why a path is left out.
type Reason int

// The reasons. A path that is sent has None.
const (
	None Reason = iota
	// Excluded is for clutter, and for what the user's own rules name. Nobody needs to be told of it.
	Excluded
	Credentials
	GitIgnored
)

// StagingFolder is where `playpen apply` prepares its files, at the top of the folder that they are for.
const StagingFolder = ".playpen-apply"

var clutter = []string{".git", ".venv", "node_modules", "__pycache__", "playpen-out", StagingFolder}

// Options add to the rules in the folder's own files.
type Options struct {
	// Exclude holds globs that count as further lines of the .playpenignore.
	Exclude []string
	// Named holds paths in the folder that the user asked for. No .gitignore leaves them out.
	Named []string
	// WithoutGit disregards .gitignore files and what git tracks.
	WithoutGit bool
	// WithRepository adds the rules that git has for the folder from elsewhere: see rulesFromElsewhere.
	WithRepository bool
	// All sends everything. It is for a folder whose files have been chosen already.
	All bool
}

// A Folder judges the entries of one folder. Paths start at the folder that was opened, and use slashes.
type Folder struct {
	top             string
	all, withoutGit bool
	own, git        pattern.Rules
	// allGit gathers the rules of every .gitignore that has been read, here or in another folder under top.
	allGit  *pattern.Rules
	named   map[string]bool
	tracked func() map[string]bool
	// inherited is why this folder itself is left out. It is entered only for the exceptions in it.
	inherited Reason
	// waived is a reason that does not count in this folder, because the user asked for the folder in spite of it.
	waived Reason
}

// Open reads the rules at the top of a folder that is to be sent.
func Open(dir string, o Options) (*Folder, error) {
	if o.All {
		return &Folder{all: true}, nil
	}
	top, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{top: top, withoutGit: o.WithoutGit, named: map[string]bool{}, tracked: trackedBy(top, "")}
	f.allGit = new(pattern.Rules)
	if IsCredential(top) {
		f.waived = Credentials
	}
	for _, name := range o.Named {
		addWithFolders(f.named, name)
	}
	if f.own, err = readOwnRules(filepath.Join(dir, ".playpenignore")); err != nil {
		return nil, err
	}
	for _, glob := range o.Exclude {
		if err := job.CheckGlob(glob); err != nil {
			return nil, fmt.Errorf("--exclude: %w", err)
		}
		f.own = append(f.own, pattern.Parse(glob, ""))
	}
	if o.WithRepository {
		if f.git, err = rulesFromElsewhere(top); err != nil {
			return nil, err
		}
		*f.allGit = slices.Clone(f.git)
	}
	return f, f.readGitignore("")
}

func (f *Folder) readGitignore(base string) error {
	if f.withoutGit {
		return nil
	}
	file := filepath.Join(f.top, base, ".gitignore")
	if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
		return nil // Git does not read it either.
	}
	rules, err := readGitRules(file, base)
	f.git, *f.allGit = slices.Concat(f.git, rules), append(*f.allGit, rules...)
	return err
}

// Rules returns the patterns of all folders that have been entered. They say which new files would be left out,
// apart from credentials.
func (f *Folder) Rules() pattern.Rules {
	if f.all {
		return nil
	}
	rules := slices.Clone(*f.allGit)
	for _, name := range clutter {
		rules = append(rules, pattern.Parse(name, ""))
	}
	return append(rules, f.own...)
}

// Judge says why an entry of f is left out. A folder that gets None may still have entries that are left out.
func (f *Folder) Judge(name string, isFolder bool) Reason {
	if f.all {
		return None
	}
	reason := f.defaultReason(name, isFolder)
	if r, ok := f.ownRule(name, isFolder, reason == Credentials); ok {
		if r.BringsBack {
			return None
		}
		return Excluded
	}
	name = norm.NFC.String(name)
	isTemplate := f.inherited != Credentials && IsEnvTemplate(name)
	switch {
	case reason == None || reason == Excluded:
		return reason
	case isFolder && f.bringsBackBelow(name):
		return None
	case reason == GitIgnored && (f.named[name] || f.tracked()[name]):
		return None
	case reason == Credentials && isTemplate && !f.withoutGit && f.tracked()[name]:
		return None
	}
	return reason
}

// ownRule returns the user's rule that decides about an entry, if there is one.
// With explicitOnly, no mere pattern can bring the entry back.
func (f *Folder) ownRule(name string, isFolder, explicitOnly bool) (pattern.Rule, bool) {
	rules := f.own
	if explicitOnly {
		rules = slices.DeleteFunc(slices.Clone(rules), func(r pattern.Rule) bool { return r.BringsBack && !isExplicit(r) })
	}
	return rules.LastMatch(name, isFolder)
}

// defaultReason judges an entry as if the user had made no exception.
func (f *Folder) defaultReason(name string, isFolder bool) Reason {
	if slices.Contains(clutter, path.Base(name)) {
		return Excluded
	}
	file, composed := filepath.Join(f.top, name), norm.NFC.String(name)
	if f.waived != Credentials {
		likely := !isFolder && mayBeCredential(file) && (f.withoutGit || !f.tracked()[composed])
		if f.inherited == Credentials || IsCredential(file) || likely {
			return Credentials
		}
	}
	r, ok := f.git.LastMatch(name, isFolder)
	if ok && !r.BringsBack && f.waived != GitIgnored {
		return GitIgnored
	}
	return f.inherited
}

// bringsBackBelow reports whether one of the user's rules spells out a path in that folder to send it.
func (f *Folder) bringsBackBelow(folder string) bool {
	return slices.ContainsFunc(f.own, func(r pattern.Rule) bool {
		return r.BringsBack && strings.HasPrefix(r.Glob, folder+"/")
	})
}

// Enter returns the rules for a folder in f that Judge did not leave out.
func (f *Folder) Enter(name string) (*Folder, error) {
	if f.all {
		return f, nil
	}
	r, ok := f.ownRule(name, true, f.defaultReason(name, true) == Credentials)
	return f.enter(name, ok && r.BringsBack)
}

// BringsBack reports whether one of the user's own rules spells out the entry after a "!".
func (f *Folder) BringsBack(name string, isFolder bool) bool {
	r, ok := f.ownRule(name, isFolder, true)
	return ok && r.BringsBack
}

// EnterNamed is Enter for a folder that was asked for by name, so that being ignored by git does not empty it.
func (f *Folder) EnterNamed(name string) (*Folder, error) {
	if f.defaultReason(name, true) == GitIgnored {
		return f.enter(name, true)
	}
	return f.Enter(name)
}

func (f *Folder) enter(name string, askedFor bool) (*Folder, error) {
	inner := *f
	inner.inherited = f.defaultReason(name, true)
	if askedFor && inner.inherited != None {
		inner.waived, inner.inherited = inner.inherited, None
	}
	dir := filepath.Join(f.top, name)
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		inner.tracked = trackedBy(dir, name+"/")
	}
	return &inner, inner.readGitignore(name + "/")
}

// LeftOut gathers the paths that the user may not expect to be missing.
type LeftOut struct{ credentials, gitIgnored []string }

// Add records that a path was left out.
func (l *LeftOut) Add(name string, why Reason) {
	switch why {
	case Credentials:
		l.credentials = append(l.credentials, name)
	case GitIgnored:
		l.gitIgnored = append(l.gitIgnored, name)
	}
}

// String names the first few paths of each kind, and is empty if there are none.
func (l LeftOut) String() string {
	var parts []string
	if len(l.credentials) > 0 {
		parts = append(parts, nameSome(l.credentials)+" (credentials)")
	}
	if len(l.gitIgnored) > 0 {
		parts = append(parts, nameSome(l.gitIgnored)+" (listed in .gitignore)")
	}
	return strings.Join(parts, " and ")
}

func nameSome(names []string) string {
	const most = 6
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
