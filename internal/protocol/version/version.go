// Package version names this release of Playpen.
package version

import "golang.org/x/mod/semver"

// release is also in python/pyproject.toml, and packaging/ reads it from this line. Tests set it as they link.
var release = "0.2.0"

// String returns the release, such as "0.2.0".
func String() string { return release }

// IsValid reports whether a release is written as String writes one.
func IsValid(release string) bool { return semver.IsValid("v" + release) }

// IsBelow reports whether one release is older than another. What is not valid is older than all that are.
func IsBelow(one, other string) bool { return semver.Compare("v"+one, "v"+other) < 0 }
