// Package version names this release of Playpen.
package version

// release is also in python/pyproject.toml, and packaging/ reads it from this line.
const release = "0.1.0"

// String returns the release, such as "0.1.0".
func String() string { return release }
