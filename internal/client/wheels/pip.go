package wheels

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"playpen/internal/job"
	"playpen/internal/text"
)

//go:embed pip.py
var driver string

var (
	errNoPip    = errors.New("python3 with pip is not installed on this computer, and it chooses the wheels; install it, such as with `apt install python3-pip`")
	errConflict = errors.New("the versions conflict")
)

// download has pip put the wheels that args ask for, and those that they need, into dir.
func download(ctx context.Context, p job.Platform, dir string, args ...string) error {
	markers, err := json.Marshal(map[string]string{
		"implementation_name": "cpython", "platform_python_implementation": "CPython",
		"implementation_version": p.Python, "python_full_version": p.Python, "python_version": p.Minor(),
		"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": p.Arch,
	})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.MkdirTemp("", "playpen-pip-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	words := []string{
		"-X", "utf8", "-c", driver, string(markers), temp, dir, "download", "--dest", dir, "--only-binary=:all:", "--no-input", "--progress-bar=off",
		"--no-cache-dir", "--log=" + filepath.Join(temp, "log"), // Its settings may put these outside its folders.
		"--disable-pip-version-check", "--implementation=cp", "--python-version=" + p.Python, "--abi=cp" + strings.ReplaceAll(p.Minor(), ".", ""),
	}
	for _, tag := range platformTags(p) {
		words = append(words, "--platform="+tag)
	}
	pip := exec.CommandContext(ctx, "python3", append(words, args...)...)
	pip.WaitDelay = time.Second
	defer meterDownloads(ctx, temp)()
	out, err := pip.CombinedOutput()
	switch {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return errNoPip
	}
	return explain(string(out), p)
}

// platformTags returns the tags of the wheels that run on p, the best first.
func platformTags(p job.Platform) (tags []string) {
	libc, version, _ := strings.Cut(p.Libc, ".")
	newest, _ := strconv.Atoi(version)
	family := map[string]string{"glibc-2": "manylinux_2", "musl-1": "musllinux_1"}[libc]
	for minor := newest; minor >= 0; minor-- {
		tags = append(tags, fmt.Sprintf("%s_%d_%s", family, minor, p.Arch))
		if alias := map[int]string{17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}[minor]; alias != "" && libc == "glibc-2" {
			tags = append(tags, alias+"_"+p.Arch)
		}
	}
	return append(tags, "linux_"+p.Arch)
}

// explain makes one line of what pip printed when it failed.
func explain(out string, p job.Platform) error {
	var said []string
	for line := range strings.Lines(out) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "ERROR: "); ok {
			said = append(said, rest)
		}
	}
	if out := strings.TrimSpace(out); len(said) == 0 || said[0] == "Exception:" { // A traceback ends with its cause.
		said = []string{out[strings.LastIndex(out, "\n")+1:]}
	}
	first := text.Clip(strings.TrimSuffix(said[0], "."), 400)
	_, missing, isMissing := strings.Cut(said[len(said)-1], "No matching distribution found for ")
	has := func(marks ...string) bool {
		return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(out, mark) })
	}
	after := func(mark string) string {
		_, rest, _ := strings.Cut(out, mark)
		rest, _, _ = strings.Cut(rest, "\n")
		return text.Clip(strings.TrimSpace(rest), 200)
	}
	switch {
	case has("PLAYPEN_NO_PIP"):
		return errNoPip
	case has("PLAYPEN_ODD_PIP"):
		return fmt.Errorf("pip %s cannot be kept from unpacking source code on this computer; put a python3 with pip 23 to 26 first on PATH", after("PLAYPEN_ODD_PIP"))
	case has("PLAYPEN_NO_URL"):
		return fmt.Errorf("%s by URL, and a package may not choose what this computer fetches; add a version that asks by name, or install it in a job", after("PLAYPEN_NO_URL"))
	case has("PLAYPEN_NO_WRITE"):
		return errors.New("pip was stopped from making a link or writing outside its own folders; check where the packages come from, and `pip config list`")
	case has("PLAYPEN_NO_BUILD"):
		return errors.New("a requirement is source code, and building it would run its code on this computer; " +
			"build it in a job with `pip wheel`, and add the .whl that comes back")
	case has("DO NOT MATCH THE HASHES"):
		_, detail, _ := strings.Cut(out[strings.Index(out, "DO NOT MATCH THE HASHES"):], "\n")
		return fmt.Errorf("a download does not match its --hash (%s); check where it comes from before you change the hash", text.Clip(strings.Join(strings.Fields(detail), " "), 500))
	case has("ResolutionImpossible"):
		return fmt.Errorf("%w (pip: %s); loosen them, or start another set with --name", errConflict, first)
	case isMissing && has("Retrying (", "Could not fetch URL"):
		return fmt.Errorf("pip cannot reach its index to look for %s; check this computer's network and `pip config list`", text.Clip(missing, 200))
	case isMissing:
		return fmt.Errorf("there is no wheel of %s for %s; check its name and version, or build one in a job with `pip wheel`", text.Clip(missing, 200), p)
	}
	return fmt.Errorf("pip says: %s; mend that and try again", first)
}
