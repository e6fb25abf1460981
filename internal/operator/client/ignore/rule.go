package ignore

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/pattern"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

const maxRuleFileSize = 1 << 20

// isExplicit reports whether the rule spells out a name or a credential, and is no pattern such as *.json that may
// match a secret by accident.
func isExplicit(r pattern.Rule) bool {
	for prefix := r.Glob; prefix != "." && prefix != "/"; prefix = path.Dir(prefix) {
		if IsCredential("/" + prefix) {
			return true
		}
	}
	return !strings.ContainsAny(path.Base(r.Glob), "*?[{")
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
func readOwnRules(file string) (rules pattern.Rules, _ error) {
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
		rules = append(rules, pattern.Parse(line, ""))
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
func readGitRules(file, base string) (rules pattern.Rules, _ error) {
	lines, err := readLines(file)
	for _, line := range lines {
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " " // A backslash keeps the space after it.
		}
		r := pattern.Parse(gitSyntax.Replace(glob), base)
		if strings.HasSuffix(r.Glob, "/**") {
			r.Glob += "/*" // To git, "dir/**" is what dir holds and not dir itself.
		}
		if !strings.HasPrefix(line, "#") && job.CheckGlob(r.Glob) == nil {
			rules = append(rules, r)
		}
	}
	return rules, err
}
