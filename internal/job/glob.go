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

// Match reports whether glob names the path or a folder above it. As in .gitignore,
// a glob with no slash but at its end matches at any depth, and ** spans folders.
func Match(glob, name string) bool {
	glob = strings.TrimSuffix(norm.NFC.String(glob), "/")
	if strings.Contains(glob, "/") {
		glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
	} else {
		glob = "**/" + glob
	}
	for name = norm.NFC.String(name); name != "." && name != "/"; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(glob, name) {
			return true
		}
	}
	return false
}
