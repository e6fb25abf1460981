package text

import (
	"regexp"
	"sync"
)

// A Pattern returns a regular expression that is compiled at its first use. One that a package compiled as it
// initialised would slow down the start of every command.
type Pattern func() *regexp.Regexp

// NewPattern returns the Pattern of an expression that is known to be valid.
func NewPattern(expression string) Pattern {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
