//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const repository = "../.."

// A proof is the text, in a file of the repository, of the test or the step that runs something.
type proof struct{ file, text string }

func testIn(file, name string) proof { return proof{"test/e2e/" + file, "func " + name + "("} }
func stepOfCI(line string) proof     { return proof{".ci/run", "\n" + line + "\n"} }

// blocksElsewhere are the README's blocks that need more than loopback, by a line that they hold.
// Each of their commands must still be one that the programs know.
var blocksElsewhere = map[string]proof{
	`^playpen-reimage (build|setup)`: testIn("vm_test.go", "TestLocalVMsResetThemselves"),
	`^from playpen\.ag2classic `: {"python/tests/test_guide.py",
		"def test_the_readmes_example_runs_code_on_the_machine("},
}

// linesElsewhere are the commands that are left out of a block that is otherwise run here.
var linesElsewhere = map[string]proof{
	`^make (run|build)$`:            stepOfCI("make run"),
	`^make test$`:                   stepOfCI("tests test"),
	`^(sudo )?make (un)?install\b`:  {"packaging/test.sh", `make -s -C "a clone" install`},
	`^pip install \./python$`:       {"python/tests/test_install.py", "def test_it_installs_and_needs_no_other_package("},
	`^playpen wheels add pandas\b`:  testIn("science_test.go", "TestPandasFromAWheelSet"),
	`^playpen cell `:                testIn("live_places_test.go", "TestLiveWorkspaceWithPackages"),
	`^playpen-serve install$`:       testIn("joining_test.go", "TestPlainDebianJoinsByOneLine"),
	`^playpen invite [a-z][a-z-]*$`: testIn("joining_test.go", "TestPlainDebianJoinsByOneLine"),
}

func provenElsewhere(t *testing.T, table map[string]proof, text string) bool {
	t.Helper()
	for pattern, p := range table {
		if regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			if source, _ := os.ReadFile(filepath.Join(repository, p.file)); !strings.Contains(string(source), p.text) {
				t.Errorf("the README's %q is left to %q, which %s does not hold", text, p.text, p.file)
			}
			return true
		}
	}
	return false
}

// TestTheReadmesCommands runs every fenced block of the README, or finds what does.
func TestTheReadmesCommands(t *testing.T) {
	t.Parallel()
	readme := string(must(os.ReadFile(filepath.Join(repository, "README.md")))(t))
	blocks := regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```").FindAllStringSubmatch(readme, -1)
	if len(blocks) == 0 || 2*len(blocks) != strings.Count(readme, "```") {
		t.Fatalf("found %d blocks, and %d fences", len(blocks), strings.Count(readme, "```"))
	}
	for i, block := range blocks {
		t.Run(strconv.Itoa(i+1), func(t *testing.T) {
			t.Parallel()
			switch language, body := block[1], block[2]; {
			case provenElsewhere(t, blocksElsewhere, body):
				for _, command := range commandsOf(body) {
					newRig(t).knows(command)
				}
			case language == "sh":
				r := readmeRig(t)
				for _, command := range commandsOf(body) {
					r.follow(command)
				}
			case language == "console":
				r := readmeRig(t)
				if !strings.Contains(body, "playpen init") && !strings.Contains(body, "--local") {
					r.init()
					r.serve()
					r.join("laptop").start()
				}
				r.replay(body)
			default:
				t.Errorf("nothing runs this block:\n%s", body)
			}
		})
	}
}

// readmeRig has the files that the README speaks of.
func readmeRig(t *testing.T) *rig {
	r := newRig(t)
	r.programs = bin + ":"
	primes := string(must(os.ReadFile(filepath.Join(repository, "examples/primes.sh")))(t))
	r.write("primes.sh", primes)
	r.write("examples/primes.sh", primes)
	r.write("sales.csv", "tea,3\n")
	// The first line of each makes do without Python.
	r.write("analyse.py", "#!/bin/sh\ncp sales.csv report.csv\n")
	r.write("script.py", "#!/bin/sh\necho hello\n")
	return r
}

func commandsOf(block string) (commands []string) {
	for line := range strings.Lines(block) {
		if line = strings.TrimSpace(regexp.MustCompile(`(^|\s)#.*`).ReplaceAllString(line, "")); line != "" {
			commands = append(commands, line)
		}
	}
	return commands
}

// knows checks the verb and the flags of one of our commands, and runs nothing but its help.
func (r *rig) knows(command string) {
	r.t.Helper()
	words := strings.Fields(command)
	if !strings.HasPrefix(command, "playpen") {
		return
	}
	n := 1
	help := r.start(words[0], "--help").line()
	for ; n < len(words) && !strings.HasPrefix(words[n], "-") && len(helpSection(help, "Commands")) > 0; n++ {
		help = r.start(words[0], append([]string{"help"}, words[1:n+1]...)...).line()
	}
	for _, word := range words[n:] {
		if strings.HasPrefix(word, "--") && !strings.Contains(strings.Join(helpSection(help, "Flags"), ""), " "+word+" ") {
			r.t.Errorf("`%s` has no flag %s", command, word)
		}
	}
}

// follow does what a command says, on loopback. It returns what was printed, and false if it only stood in for it.
func (r *rig) follow(command string) (printed string, ran bool) {
	r.t.Helper()
	elsewhere := provenElsewhere(r.t, linesElsewhere, command)
	if elsewhere {
		r.knows(command)
	}
	switch words := strings.Fields(command); {
	case words[0] == "playpen-serve":
		r.serve()
	case elsewhere && strings.HasPrefix(command, "playpen invite "):
		r.join(words[2]).start()
	case elsewhere:
	case !regexp.MustCompile(`^(playpen|playpen-reimage|cat|head|tail|ls|echo) `).MatchString(command) ||
		strings.Contains(command, " install"):
		r.t.Fatalf("nothing runs `%s`; add it to linesElsewhere, with what does", command)
	default:
		if strings.HasPrefix(command, "playpen init") {
			command = regexp.MustCompile(`--address \S+`).ReplaceAllString(command, "--address 127.0.0.1") + " --port " +
				strconv.Itoa(r.port)
		}
		return r.start("sh", "-c", "exec 2>&1; "+command).line(), true
	}
	return "", false
}

// replay runs a transcript's commands, which must print what it shows but for IDs and the like.
func (r *rig) replay(transcript string) {
	r.t.Helper()
	varying := regexp.MustCompile(`\b[0-9a-f]{12,}\b|\b\d\d:\d\d:\d\d\b|\b[0-9.]+m?s\b`)
	general := func(s string) string { return strings.Join(strings.Fields(varying.ReplaceAllString(s, "…")), " ") }
	steps := strings.Split("\n"+transcript, "\n$ ")
	if steps[0] != "" {
		r.t.Fatalf("this transcript does not start with a command:\n%s", transcript)
	}
	for _, step := range steps[1:] {
		command, shown, _ := strings.Cut(step, "\n")
		if printed, ran := r.follow(commandsOf(command)[0]); ran && general(printed) != general(shown) {
			r.t.Errorf("`%s` printed\n%s\nand the README shows\n%s", command, printed, shown)
		}
	}
}
