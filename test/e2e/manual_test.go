//go:build linux

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const repository = "../.."

func readPage(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(repository, name)))(t))
}

// filesIn returns the paths, from the top of the repository, of the files in folder whose names end in suffix.
func filesIn(t *testing.T, folder, suffix string) (paths []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(repository), folder, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func manualPages(t *testing.T) []string {
	return append(filesIn(t, "docs", ".md"), "README.md", "CONTRIBUTING.md", "CHANGELOG.md")
}

// A fence is a block of code in a page.
type fence struct{ language, body string }

// splitPage returns a page's blocks of code, and the text that is left without them.
func splitPage(page string) (fences []fence, prose string) {
	pattern := regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	for _, match := range pattern.FindAllStringSubmatch(page, -1) {
		fences = append(fences, fence{match[1], match[2]})
	}
	return fences, pattern.ReplaceAllString(page, "")
}

// commandsOf returns the command lines of a shell script, without its comments.
func commandsOf(script string) (commands []string) {
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", "")) {
		if line = strings.TrimSpace(regexp.MustCompile(`(^|\s)#.*`).ReplaceAllString(line, "")); line != "" {
			commands = append(commands, line)
		}
	}
	return commands
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	t.Parallel()
	links := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	for _, page := range manualPages(t) {
		for _, link := range links.FindAllStringSubmatch(readPage(t, page), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(filepath.Join(repository, target))
			if err != nil || anchor != "" && !hasAnchor(readPage(t, target), anchor) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}

var headings, notInAnchors = regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)

func hasAnchor(page, anchor string) bool {
	_, prose := splitPage(page)
	for _, heading := range headings.FindAllStringSubmatch(prose, -1) {
		if strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestTheManualStaysShort(t *testing.T) {
	const limit = 18_000
	words := 0
	for _, page := range manualPages(t) {
		if !strings.HasPrefix(page, "docs/reference/") && page != "CHANGELOG.md" {
			words += len(strings.Fields(readPage(t, page)))
		}
	}
	if words > limit {
		t.Errorf("the manual has %d words outside docs/reference, and may have %d", words, limit)
	}
}

func TestTheTestsThatContributingNamesExist(t *testing.T) {
	t.Parallel()
	var source strings.Builder
	for _, folder := range []string{"internal", "provisioning", "signing", "storage", "test", "python/tests"} {
		for _, file := range append(filesIn(t, folder, "_test.go"), filesIn(t, folder, ".py")...) {
			source.WriteString(readPage(t, file))
		}
	}
	names := regexp.MustCompile("`((?:Test|Fuzz|test_)\\w+)`")
	for _, name := range names.FindAllStringSubmatch(readPage(t, "CONTRIBUTING.md"), -1) {
		if !strings.Contains(source.String(), " "+name[1]+"(") {
			t.Errorf("there is no test %s", name[1])
		}
	}
}

// commandsIn returns every use of our programs in a page's scripts, transcripts and inline code.
func commandsIn(t *testing.T, page string) (commands []string) {
	fences, prose := splitPage(page)
	var lines []string
	for _, f := range fences {
		switch f.language {
		case "sh":
			lines = append(lines, commandsOf(f.body)...)
		case "console":
			for _, s := range stepsOf(t, f.body) {
				lines = append(lines, s.command)
			}
		}
	}
	// The headings of the troubleshooting page are messages, and not commands.
	lines = append(lines, regexp.MustCompile("`[^`]+`").FindAllString(headings.ReplaceAllString(prose, ""), -1)...)
	ours := regexp.MustCompile(`(?:^|[|&] |\(|sudo )(playpen(?:-serve|-runner|-reimage)?\s[^|&;')]*)`)
	for _, line := range lines {
		for _, match := range ours.FindAllStringSubmatch(strings.Trim(line, "`"), -1) {
			commands = append(commands, match[1])
		}
	}
	return commands
}

func TestTheCommandsInTheDocsExist(t *testing.T) {
	t.Parallel()
	_, helps := newRig(t).everyHelp()
	helps["playpen stdio"] = "" // Only the Python package starts it, so the help leaves it out.
	verb, flag := regexp.MustCompile(`^[a-z]+$`), regexp.MustCompile(`--[a-z-]+`)
	checked := 0
	for _, page := range manualPages(t) {
		for _, command := range commandsIn(t, readPage(t, page)) {
			checked++
			words := strings.Fields(command)
			name, rest := words[0], words[1:]
			for len(rest) > 0 && verb.MatchString(rest[0]) && len(helpSection(helps[name], "Commands")) > 0 {
				name, rest = name+" "+rest[0], rest[1:]
			}
			help, ok := helps[name]
			if !ok {
				t.Errorf("%s: there is no command `%s`", page, name)
			}
			flags := []string{"--help", "--version"}
			for _, entry := range helpSection(help, "Flags") {
				flags = append(flags, flag.FindString(entry))
			}
			for _, word := range rest {
				if f := flag.FindString(word); ok && f != "" && !slices.Contains(flags, f) {
					t.Errorf("%s: `%s` has no flag %s", page, name, f)
				}
			}
		}
	}
	if checked < 200 {
		t.Errorf("only %d commands were found in the docs", checked)
	}
}

// A step is one command of a transcript, and the lines that are shown after it.
type step struct{ command, shown string }

func stepsOf(t *testing.T, transcript string) (steps []step) {
	t.Helper()
	parts := strings.Split("\n"+strings.ReplaceAll(transcript, "\\\n", ""), "\n$ ")
	if parts[0] != "" {
		t.Fatalf("this transcript does not start with a command:\n%s", transcript)
	}
	for _, part := range parts[1:] {
		command, shown, _ := strings.Cut(part, "\n")
		steps = append(steps, step{commandsOf(command)[0], shown})
	}
	return steps
}
