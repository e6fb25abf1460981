//go:build integration

package ignore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "XDG_CONFIG_HOME=/dev/null")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %s: %v", args, err)
	}
	return string(out)
}

func TestGitignoreAgreesWithGit(t *testing.T) {
	patterns := []string{
		"a", "/a", "a/", "*.o", "!*.o", "!x.o", "b/*", "b/**", "**/b", "a/**/x.o", "!a", "!b/", "*", "!*/", "a/b",
		"{a,b}", `\#n`, "#n", `\!n`, "[ab]", "[!a].o", "?n", "x.o  ", `sp\ `, "[", "é", "[[:digit:]]", "!/b/a", "**",
	}
	var files []string
	for _, dir := range []string{"", "a/", "b/", "a/b/", "b/a/"} {
		for _, name := range []string{"x.o", "c", "{a,b}", "#n", "!n", "sp ", "é", "7"} {
			files = append(files, dir+name)
		}
	}
	dir := t.TempDir()
	write(t, dir, files...)
	git(t, dir, "init", "-q")
	git(t, dir, "add", "b/a/x.o")
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var rules []string
		for _, file := range []string{".gitignore", "a/.gitignore", "b/a/.gitignore"} {
			content := ""
			for range random.IntN(4) {
				content += patterns[random.IntN(len(patterns))] + []string{"\n", "\r\n"}[random.IntN(2)]
			}
			rules = append(rules, fmt.Sprintf("%s: %q", file, content))
			if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		listing := git(t, dir, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		want := slices.Sorted(strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00"))
		if got := sent(t, dir, Options{}); !slices.Equal(got, want) {
			t.Fatalf("with %s\n got %q\nwant %q", rules, got, want)
		}
	}
}

func TestWhatGitTracksIsSentButCredentialsAreNot(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "app/.gitignore=*.csv\n.env*", "app/t.csv", "app/u.csv", "app/.env", "app/.env.example",
		"app/.env.sample",
		"app/.npmrc", "app/nested/t.csv", "app/nested/u.csv", "hook=#!/bin/sh\ntouch '"+dir+"/ran'")
	git(t, dir, "init", "-q")
	git(t, dir, "add", "-f", "app/t.csv", "app/.env", "app/.env.example", "app/.npmrc")
	git(t, dir, "config", "core.fsmonitor", "sh '"+dir+"/hook'")
	git(t, dir+"/app/nested", "init", "-q")
	git(t, dir+"/app/nested", "add", "t.csv")
	want := []string{".env.example", ".gitignore", "nested/t.csv", "t.csv"}
	if got := sent(t, dir+"/app", Options{}); !slices.Equal(got, want) {
		t.Errorf("sent %q", got)
	}
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("a program that the repository names was run")
	}
}
