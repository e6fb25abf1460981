package job

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// activeNames are read or run by common tools just for being there, as are names
// that start with a dot. HEAD makes git take its folder for a repository.
var activeNames = []string{
	"head", "git~1", "conftest.py", "sitecustomize.py", "usercustomize.py", "__pycache__", "node_modules",
	"mise.toml", "agents.md", "claude.md", "gemini.md", "desktop.ini", "autorun.inf",
}

// maxNameBytes leaves room, under the usual 255, for a suffix that tells twins apart.
const maxNameBytes = 240

// Names gives the outputs of one run paths that are safe on the host: none acts by
// itself, and no two are the same to a file system that ignores case or accents'
// encoding. The zero value is ready for use.
type Names struct {
	folders map[string]string // From a job's name for a folder to the safe one.
	twins   map[twin]int      // How often each folded path was asked for.
	size    int
}

// A twin is the digest of a folded path, which takes less room.
type twin [sha256.Size]byte

func twinOf(path string) twin { return sha256.Sum256([]byte(Fold(path))) }

// Size returns about how many bytes the folders so far take in memory.
func (n *Names) Size() int { return n.size }

// Safe returns the path for the file that the job called raw.
func (n *Names) Safe(raw string) (string, error) {
	if n.folders == nil {
		n.folders, n.twins = map[string]string{}, map[twin]int{}
	}
	parts := strings.Split(raw, "/")
	if len(raw) > tree.MaxPathBytes || len(parts) > tree.MaxDepth || slices.Contains(parts, "") {
		return "", fmt.Errorf("not a relative path of at most %d bytes and %d levels", tree.MaxPathBytes, tree.MaxDepth)
	}
	safe, end := "", 0
	for _, part := range parts[:len(parts)-1] {
		end += len(part) + 1
		if n.folders[raw[:end]] == "" {
			if len(n.folders) >= 2*MaxOutputs {
				return "", fmt.Errorf("over the limit of %d folders", 2*MaxOutputs)
			}
			n.folders[strings.Clone(raw[:end])] = n.claim(safe, part)
			n.size += 100 + end + len(n.folders[raw[:end]])
		}
		safe = n.folders[raw[:end]]
	}
	safe = n.claim(safe, parts[len(parts)-1])
	return safe, tree.CheckPath(safe)
}

// claim returns an unused path in dir for name.
func (n *Names) claim(dir, name string) string {
	name = escapeName(name)
	first := path.Join(dir, name)
	ext := path.Ext(name)
	for safe := first; ; {
		key := twinOf(safe)
		if n.twins[key]++; n.twins[key] == 1 {
			return safe
		}
		if safe != first {
			n.twins[twinOf(first)]++
		}
		safe = fmt.Sprintf("%s~%d%s", strings.TrimSuffix(first, ext), n.twins[twinOf(first)], ext)
	}
}

// Fold returns the same text for all names that some file system takes for the same.
func Fold(s string) string { return norm.NFD.String(cases.Fold().String(norm.NFD.String(s))) }

// IsActiveName reports whether common tools read or run a file or a folder of that name just for being there.
func IsActiveName(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains(activeNames, Fold(name))
}

// escapeName writes each byte that makes name unsafe as %XX.
func escapeName(name string) string {
	var b strings.Builder
	active := name[0] == '-' || IsActiveName(name)
	for i := 0; i < len(name) && b.Len() < maxNameBytes-12; {
		r, size := utf8.DecodeRuneInString(name[i:])
		// Format characters are invisible, and HFS+ ignores them: it reads ".git" in "\u200c.git".
		unsafe := text.Active(r) || unicode.Is(unicode.Cf, r) || r == utf8.RuneError || r == '\\'
		launcher := strings.EqualFold(name[i:], ".desktop")
		if unsafe || launcher || i == 0 && active {
			for _, c := range []byte(name[i : i+size]) {
				fmt.Fprintf(&b, "%%%02X", c)
			}
		} else {
			b.WriteString(name[i : i+size])
		}
		if i += size; i < len(name) && b.Len() >= maxNameBytes-12 {
			b.WriteByte('~') // Cut short; the mark keeps the stump from ending like a launcher.
		}
	}
	return b.String()
}
