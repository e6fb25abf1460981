package ignore

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

const maxRuleFileSize = 1 << 20

// A rule is one line of a .gitignore or a .playpenignore.
type rule struct {
	glob string
	// base is the folder of the rule's file. It is empty or ends in a slash.
	base string
	// An anchored rule matches a path from base on. Any other matches the last name of a path.
	anchored    bool
	foldersOnly bool
	// bringsBack is set by a leading "!".
	bringsBack bool
}

func parseRule(line, base string) rule {
	r := rule{base: norm.NFC.String(base)}
	line, r.bringsBack = strings.CutPrefix(norm.NFC.String(line), "!")
	line, r.foldersOnly = strings.CutSuffix(line, "/")
	r.anchored = strings.Contains(line, "/")
	r.glob = strings.TrimPrefix(strings.TrimPrefix(line, "./"), "/")
	return r
}

// matches takes a name in Unicode's composed form.
func (r rule) matches(name string, isFolder bool) bool {
	switch {
	case r.foldersOnly && !isFolder:
		return false
	case r.anchored:
		return doublestar.MatchUnvalidated(r.glob, strings.TrimPrefix(name, r.base))
	}
	return doublestar.MatchUnvalidated(r.glob, path.Base(name))
}

// isExplicit reports whether the rule spells out a name or a credential, and is no pattern such as *.json that may
// match a secret by accident.
func (r rule) isExplicit() bool {
	for prefix := r.glob; prefix != "." && prefix != "/"; prefix = path.Dir(prefix) {
		if IsCredential("/" + prefix) {
			return true
		}
	}
	return !strings.ContainsAny(path.Base(r.glob), "*?[{")
}

// lastMatch returns the rule that decides about a path, if there is one.
func lastMatch(rules []rule, name string, isFolder bool) (rule, bool) {
	for _, r := range slices.Backward(rules) {
		if r.matches(name, isFolder) {
			return r, true
		}
	}
	return rule{}, false
}

// readLines returns no lines for a file that does not exist.
func readLines(file string) ([]string, error) {
	data, err := storage.ReadFile(file, maxRuleFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell what to leave out: %w; check that it is a text file that you can read", err)
	}
	data, _ = text.Normalize(data)
	return strings.Split(string(data), "\n"), nil
}

// readOwnRules reads a .playpenignore. A mistake in it is an error, because it is meant to keep files at home.
func readOwnRules(file string) (rules []rule, _ error) {
	lines, err := readLines(file)
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("%s, line %d is not UTF-8 text; save the file as UTF-8", file, i+1)
		}
		if err := job.CheckGlob(line); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", file, i+1, err)
		}
		rules = append(rules, parseRule(line, ""))
	}
	return rules, err
}

// gitSyntax rewrites a line of a .gitignore as a glob. To git, braces are ordinary characters.
var gitSyntax = strings.NewReplacer(
	`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`,
	"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9",
	"[:xdigit:]", "a-fA-F0-9", "[:space:]", " \t", "[:blank:]", " \t",
)

// readGitRules reads a .gitignore. Like git, it passes over a line that is not a valid pattern.
func readGitRules(file, base string) (rules []rule, _ error) {
	lines, err := readLines(file)
	for _, line := range lines {
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " " // A backslash keeps the space after it.
		}
		r := parseRule(gitSyntax.Replace(glob), base)
		if strings.HasSuffix(r.glob, "/**") {
			r.glob += "/*" // To git, "dir/**" is what dir holds and not dir itself.
		}
		if !strings.HasPrefix(line, "#") && job.CheckGlob(r.glob) == nil {
			rules = append(rules, r)
		}
	}
	return rules, err
}
