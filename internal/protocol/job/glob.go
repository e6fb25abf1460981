package job

import (
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// CheckGlob says why Match could not use glob.
func CheckGlob(glob string) error {
	if glob == "" || !doublestar.ValidatePattern(glob) {
		return fmt.Errorf("%q is not a valid glob; close its brackets, or escape them with a backslash", glob)
	}
	return nil
}

// Match reports whether glob names the path. As in .gitignore, a glob with no slash
// but at its end matches at any depth, and ** spans folders.
func Match(glob, name string) bool {
	glob = strings.TrimSuffix(norm.NFC.String(glob), "/")
	if strings.Contains(glob, "/") {
		glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
	} else {
		glob = "**/" + glob
	}
	return doublestar.MatchUnvalidated(glob, norm.NFC.String(name))
}

// Collects reports whether a file is wanted: there are no globs, or the last of them
// to name it or a folder above it does not start with !.
func Collects(globs []string, file string) bool {
	wanted := len(globs) == 0 || strings.HasPrefix(globs[0], "!")
	for _, rule := range globs {
		glob, not := strings.CutPrefix(rule, "!")
		for name := file; name != "."; name = path.Dir(name) {
			if Match(glob, name) {
				wanted = !not
			}
		}
	}
	return wanted
}
