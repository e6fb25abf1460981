package share

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"playpen/storage"
)

const maxNameLength = 64

// A Name is NAME, or NAME@sha256:HEX when it pins one version.
type Name struct {
	Base string
	// Pin is the digest of the signed statement, or zero for the current version.
	Pin storage.Digest
}

// ParseName reads NAME or NAME@sha256:HEX.
func ParseName(s string) (Name, error) {
	base, pin, pinned := strings.Cut(s, "@")
	if err := CheckName(base); err != nil {
		return Name{}, err
	}
	name := Name{Base: base}
	if pinned {
		digits, ok := strings.CutPrefix(pin, "sha256:")
		name.Pin, _ = storage.ParseDigest(digits)
		if !ok || !name.IsPinned() {
			return Name{}, fmt.Errorf("%.100q is not a pin; write %s@sha256: and all 64 hex digits", pin, base)
		}
	}
	return name, nil
}

// IsPinned reports whether n names one version.
func (n Name) IsPinned() bool { return n.Pin != storage.Digest{} }

func (n Name) String() string {
	if !n.IsPinned() {
		return n.Base
	}
	return n.Base + "@sha256:" + n.Pin.String()
}

// Check confirms that a verified statement is the one that n asks for, given the
// name signed in it and its digest.
func (n Name) Check(signed string, statement storage.Digest) error {
	switch {
	case signed != n.Base:
		return fmt.Errorf("the bundle served as %s was signed under the name %s", n.Base, signed)
	case n.IsPinned() && statement != n.Pin:
		return fmt.Errorf("wrong pin: the statement served for %s is sha256:%s", n, statement)
	}
	return nil
}

// CheckName refuses a name that would not be plain text in a path, a command or a table.
func CheckName(name string) error {
	ok := name != "" && len(name) <= maxNameLength
	for i, c := range name {
		alnum := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		ok = ok && (alnum || i > 0 && strings.ContainsRune("._-", c))
	}
	if !ok {
		return fmt.Errorf("%.80q cannot be a name; use up to 64 of a-z A-Z 0-9 . _ - and start with a letter or digit", name)
	}
	return nil
}

// NameFor makes a name of a file's, without its accents and with a dash for all
// else that a name cannot hold. It is empty if nothing is left.
func NameFor(file string) string {
	plain := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, norm.NFD.String(file))
	words := strings.FieldsFunc(plain, func(r rune) bool { return CheckName("a"+string(r)) != nil })
	name := strings.TrimLeft(strings.Join(words, "-"), "._-")
	return name[:min(len(name), maxNameLength)]
}
