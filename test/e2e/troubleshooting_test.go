//go:build linux

package e2e

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// programSource returns the programs' Go code without its tests, and with strings that span lines joined.
func programSource(t *testing.T) string {
	root, continuation := os.DirFS("../.."), regexp.MustCompile(`" ?\+\s*"`)
	var source strings.Builder
	for _, dir := range []string{"cmd", "internal", "provisioning", "signing", "storage"} {
		check(t, fs.WalkDir(root, dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			code, err := fs.ReadFile(root, path)
			source.Write(continuation.ReplaceAll(code, nil))
			return err
		}))
	}
	return source.String()
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	t.Parallel()
	page := string(must(os.ReadFile("../../docs/guides/troubleshooting.md"))(t))
	headings := regexp.MustCompile("(?m)^### `(.+)`$").FindAllStringSubmatch(page, -1)
	if len(headings) == 0 {
		t.Fatal("the page quotes no message")
	}
	source := programSource(t)
	for _, heading := range headings {
		message := heading[1]
		// The text must be inside a string, since a comment may well use the same words.
		inString := `"[^"\n]*` + strings.ReplaceAll(regexp.QuoteMeta(message), "…", ".*")
		if !regexp.MustCompile(inString).MatchString(source) {
			t.Errorf("no program says %q any more; update docs/guides/troubleshooting.md", message)
		}
	}
}
