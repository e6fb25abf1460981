package wheels

import (
	"context"
	"embed"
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

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// driver is the Python program that runs pip under our guards.
//
//go:embed driver/*.py
var driver embed.FS

// download has pip put the wheels that args ask for, and those that they need, into dir.
// It returns what the user should be told about the versions that pip chose.
func download(ctx context.Context, p job.Platform, dir string, args ...string) (notes []string, _ error) {
	markers, err := json.Marshal(map[string]string{
		"implementation_name": "cpython", "platform_python_implementation": "CPython",
		"implementation_version": p.Python, "python_full_version": p.Python, "python_version": p.Minor(),
		"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": p.Arch,
	})
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	temp, err := os.MkdirTemp("", "playpen-pip-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	if err := os.CopyFS(temp, driver); err != nil {
		return nil, err
	}
	words := []string{
		"-X", "utf8", filepath.Join(temp, "driver", "main.py"), string(markers), temp, dir,
		"download", "--dest", dir, "--no-input", "--progress-bar=off", "--disable-pip-version-check",
		"--no-cache-dir", "--log=" + filepath.Join(temp, "log"), // Its settings may put these outside its folders.
		"--implementation=cp", "--python-version=" + p.Python, "--abi=cp" + strings.ReplaceAll(p.Minor(), ".", ""),
	}
	for _, tag := range platformTags(p) {
		words = append(words, "--platform="+tag)
	}
	pip := exec.CommandContext(ctx, "python3", append(words, args...)...)
	pip.Env = append(os.Environ(), "PIP_REQUIRE_VIRTUALENV=0") // Nothing is installed on this computer.
	pip.WaitDelay = time.Second
	defer meterDownloads(ctx, temp)()
	out, err := pip.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, errNoPip
	case err != nil:
		return nil, explain(string(out), p)
	}
	for _, note := range linesAfter(string(out), "PLAYPEN_NOTE ") {
		notes = append(notes, text.Clip(note, 200))
	}
	return slices.Compact(notes), nil
}

// platformTags returns the tags of the wheels that run on p, the best first.
func platformTags(p job.Platform) (tags []string) {
	libc, version, _ := strings.Cut(p.Libc, ".")
	newest, _ := strconv.Atoi(version)
	family := map[string]string{"glibc-2": "manylinux_2", "musl-1": "musllinux_1"}[libc]
	for minor := newest; minor >= 0; minor-- {
		tags = append(tags, fmt.Sprintf("%s_%d_%s", family, minor, p.Arch))
		alias := map[int]string{17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}[minor]
		if alias != "" && libc == "glibc-2" {
			tags = append(tags, alias+"_"+p.Arch)
		}
	}
	return append(tags, "linux_"+p.Arch)
}
