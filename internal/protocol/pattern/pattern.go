// Package pattern matches paths against the lines of a .gitignore or a .playpenignore.
package pattern

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// A Rule is one such line.
type Rule struct {
	Glob string `json:"glob"`
	// Base is the folder of the rule's file. It is empty or ends in a slash.
	Base string `json:"base,omitempty"`
	// Above is for a file that lies above the top. It leads from that file's folder to the top, and ends in a slash.
	Above string `json:"above,omitempty"`
	// An Anchored rule matches a path from Base on. Any other matches the last name of a path.
	Anchored    bool `json:"anchored,omitempty"`
	FoldersOnly bool `json:"folders_only,omitempty"`
	// BringsBack is set by a leading "!".
	BringsBack bool `json:"brings_back,omitempty"`
}

// Parse reads a line of the file in the folder base.
func Parse(line, base string) Rule {
	r := Rule{Base: norm.NFC.String(base)}
	line, r.BringsBack = strings.CutPrefix(norm.NFC.String(line), "!")
	line, r.FoldersOnly = strings.CutSuffix(line, "/")
	r.Anchored = strings.Contains(line, "/")
	r.Glob = strings.TrimPrefix(strings.TrimPrefix(line, "./"), "/")
	return r
}

func (r Rule) matches(name string, isFolder bool) bool {
	inside, applies := strings.CutPrefix(name, r.Base)
	switch {
	case !applies || r.FoldersOnly && !isFolder:
		return false
	case r.Anchored:
		return doublestar.MatchUnvalidated(r.Glob, r.Above+inside)
	}
	return doublestar.MatchUnvalidated(r.Glob, path.Base(name))
}

// Rules are in order, and the last that matches a path decides about it.
type Rules []Rule

// LastMatch returns the rule that decides about a path, if there is one.
func (rules Rules) LastMatch(name string, isFolder bool) (Rule, bool) {
	name = norm.NFC.String(name)
	for _, r := range slices.Backward(rules) {
		if r.matches(name, isFolder) {
			return r, true
		}
	}
	return Rule{}, false
}

// Ignores reports whether the rules leave out a path, or a folder that it lies in.
func (rules Rules) Ignores(name string, isFolder bool) bool {
	for ; name != "." && name != "/"; name, isFolder = path.Dir(name), true {
		if r, found := rules.LastMatch(name, isFolder); found && !r.BringsBack {
			return true
		}
	}
	return false
}
