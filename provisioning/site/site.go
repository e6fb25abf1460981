// Package site installs a set of wheels into a folder, and runs none of their code.
package site

import (
	"archive/zip"
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/storage/tree"
)

// The folders of an installed set.
const (
	// Wheels holds the .whl files, and must be filled before Install.
	Wheels = "wheels"
	// Hook belongs on PYTHONPATH, and Bin on PATH.
	Hook = "hook"
	Bin  = "bin"

	packages = "site-packages"
	data     = "data"
)

//go:embed sitecustomize.py
var hook string

// Install unpacks the wheels under dir. With afterSystem, Python prefers the packages that it has already.
func Install(ctx context.Context, dir string, set job.Wheels, afterSystem bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	files, err := os.ReadDir(filepath.Join(dir, Wheels))
	if err != nil {
		return err
	}
	in := newInstaller(ctx, writeTo(root))
	names, builtFor := []string{}, ""
	progress := meter.Start(ctx, meter.Unpacking, set.Size)
	defer progress.End()
	for _, file := range files {
		w, err := job.ParseWheel(file.Name())
		if err == nil {
			err = in.wheel(filepath.Join(dir, Wheels, file.Name()))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
		if info, err := file.Info(); err == nil {
			progress.Add(info.Size())
		}
		names = append(names, w.String())
		if !w.Pure {
			builtFor = fmt.Sprintf("Python %s on %s", set.Platform.Minor(), set.Platform.Arch)
			if strings.HasPrefix(set.Platform.Libc, "musl") {
				builtFor += " with musl"
			}
		}
	}
	// Python reads JSON's lists, strings and numbers as they are, but not its booleans.
	after := 0
	if afterSystem {
		after = 1
	}
	values, err := json.Marshal([]any{set.Name, builtFor, names, after})
	if err != nil {
		return err
	}
	const head = "NAME, BUILT_FOR, PACKAGES, AFTER_SYSTEM = %s\nSTARTUP_FILE, STARTUP_LINE = %q, %q\n"
	source := fmt.Sprintf(head, values, startupFile, startupLine) + hook
	return in.create(Hook+"/sitecustomize.py", 0o644, strings.NewReader(source))
}

// An installer makes only folders and regular files. It counts down the bytes and files that it may still write.
type installer struct {
	ctx          context.Context
	put          writer
	bytes, files int64
}

// A writer makes a file and its folders, and returns its size.
type writer func(name string, mode fs.FileMode, content io.Reader) (int64, error)

func newInstaller(ctx context.Context, put writer) *installer {
	return &installer{ctx: ctx, put: put, bytes: tree.MaxBytes, files: 5 * tree.MaxFiles}
}

func (in *installer) wheel(file string) error {
	z, err := zip.OpenReader(file)
	if err != nil {
		return err
	}
	defer z.Close()
	for _, member := range z.File {
		if strings.HasSuffix(member.Name, "/") {
			continue
		}
		if err := errors.Join(in.ctx.Err(), in.member(member)); err != nil {
			return fmt.Errorf("%.200q: %w", member.Name, err)
		}
	}
	return nil
}

func (in *installer) member(member *zip.File) error {
	if err := tree.CheckPath(member.Name); err != nil {
		return err
	}
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	to, mode := path.Join(packages, member.Name), 0o644|member.Mode()&0o111
	top, rest, _ := strings.Cut(member.Name, "/")
	scheme, below, _ := strings.Cut(rest, "/")
	switch {
	case strings.HasSuffix(top, ".dist-info") && rest == "entry_points.txt":
		return in.entryPoints(to, content)
	case !strings.HasSuffix(top, ".data"):
	case scheme == "purelib" || scheme == "platlib":
		to = path.Join(packages, below)
	case scheme == "scripts":
		return in.script(path.Join(Bin, below), content)
	default:
		to = path.Join(data, below)
	}
	return in.create(to, mode, content)
}

const shebang = "#!/usr/bin/env python3"

func (in *installer) script(to string, content io.Reader) error {
	const placeholder = "#!python"
	head, err := io.ReadAll(io.LimitReader(content, int64(len(placeholder))))
	if string(head) == placeholder {
		head = []byte(shebang + "\n#")
	}
	return errors.Join(err, in.create(to, 0o755, io.MultiReader(bytes.NewReader(head), content)))
}

// entryPoints keeps the list, and makes a command of each console script in it.
func (in *installer) entryPoints(to string, content io.Reader) error {
	list, err := io.ReadAll(io.LimitReader(content, 1<<20))
	if err != nil {
		return err
	}
	entry := regexp.MustCompile(`^(\w[\w.+-]*)\s*=\s*([\w.]+)\s*:\s*(\w+)([\w.]*)`)
	section := ""
	for line := range strings.Lines(string(list)) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			section = line
		} else if m := entry.FindStringSubmatch(line); m != nil && section == "[console_scripts]" {
			const format = "%s\nimport sys\nfrom %s import %s\nif __name__ == '__main__':\n    sys.exit(%[3]s%s())\n"
			script := fmt.Sprintf(format, shebang, m[2], m[3], m[4])
			err = errors.Join(err, in.create(path.Join(Bin, m[1]), 0o755, strings.NewReader(script)))
		}
	}
	return errors.Join(err, in.create(to, 0o644, bytes.NewReader(list)))
}

func (in *installer) create(name string, mode fs.FileMode, content io.Reader) error {
	n, err := in.put(name, mode, io.LimitReader(content, in.bytes+1))
	in.bytes, in.files = in.bytes-n, in.files-1
	if in.bytes < 0 || in.files < 0 {
		return fmt.Errorf("the set unpacks to more than the limit of %d GiB or %d files", tree.MaxBytes>>30, 5*tree.MaxFiles)
	}
	return err
}

// writeTo replaces any file of the same name, as packages that share a namespace expect.
func writeTo(root *os.Root) writer {
	return func(name string, mode fs.FileMode, content io.Reader) (int64, error) {
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return 0, err
		}
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
		if err != nil {
			return 0, err
		}
		n, err := io.Copy(f, content)
		return n, errors.Join(err, f.Close())
	}
}
