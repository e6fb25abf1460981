package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/text"
	"playpen/storage"
	"playpen/storage/tree"
)

// A gatherer lists a Pack's files. It reads none but the entry script, so that a
// folder over the limits is refused quickly.
type gatherer struct {
	Input
	*Pack
	// home is left out of any folder that holds it, and its private keys are never sent.
	home  home.Host
	files map[string]*file
	bytes int64
	began time.Time
	// leftOut is what the rules of folders left out, and extraPaths is where each --file went.
	leftOut    []omission
	extraPaths []string
}

type file struct {
	tree.Entry
	from origin
	// stamp is zero unless it is sent as it is on disk.
	stamp stamp
	// memorable says that its digest may be remembered for the next run.
	memorable bool
	// extra says that it came from --file.
	extra bool
}

func newGatherer(in Input, h home.Host, p *Pack) *gatherer {
	p.content = map[storage.Ref]origin{}
	return &gatherer{Input: in, Pack: p, home: h, files: map[string]*file{}, began: time.Now()}
}

func (g *gatherer) note(format string, args ...any) {
	g.Notes = append(g.Notes, fmt.Sprintf(format, args...))
}

// add lists f. A file from --file takes the place of one of the target's.
func (g *gatherer) add(f *file) error {
	if old := g.files[f.Path]; old != nil && old.extra && f.Kind != tree.Folder {
		return fmt.Errorf("two files would be %s in the job; give one another name with --file PATH:DEST", f.Path)
	}
	g.files[f.Path] = f
	g.bytes += f.Content.Size
	const advice = "leave some out with --exclude or .playpenignore"
	switch {
	case len(g.files) > tree.MaxFiles:
		return fmt.Errorf("the job has more than the limit of %d files; %s", tree.MaxFiles, advice)
	case g.bytes > tree.MaxBytes:
		return fmt.Errorf("the job holds more than the limit of %s; %s", text.Size(tree.MaxBytes), advice)
	}
	return nil
}

func newFile(dest string, size int64, from origin) *file {
	return &file{Entry: tree.Entry{Path: dest, Kind: tree.File, Content: storage.Ref{Size: size}}, from: from}
}

func regular(source, dest string, info fs.FileInfo) *file {
	f := newFile(dest, info.Size(), onDisk(source))
	f.stamp = stampOf(info)
	if info.Mode()&0o100 != 0 {
		f.Kind = tree.Executable
	}
	return f
}

// addTarget lists the target, and returns the path of its entry script in the job.
func (g *gatherer) addTarget() (string, error) {
	name := filepath.Base(g.Target)
	if g.Target == "-" {
		name = job.StdinScript
	} else if isFolder(g.Target) {
		if err := g.addFolder(g.Target, ".", false); err != nil {
			return "", err
		}
		entry, err := g.chooseEntry()
		if _, note := g.omissions(); err != nil && note != "" {
			err = fmt.Errorf("%w (%s)", err, note)
		}
		return entry, err
	}
	if g.Entry != "" {
		return "", fmt.Errorf("--entry chooses a file in a folder, and %s is not a folder; leave it out", g.Target)
	}
	return name, g.addPath(g.Target, name, false)
}

// addFiles lists each PATH[:DEST].
func (g *gatherer) addFiles(entry string) error {
	script := g.files[entry]
	for _, spec := range g.Files {
		source, dest := splitFileSpec(spec)
		keepsName := dest == "" || dest == "." && !isFolder(source) || strings.HasSuffix(dest, "/")
		if keepsName {
			whole, _ := filepath.Abs(source)
			dest = path.Join(dest, filepath.Base(whole))
		}
		dest = path.Clean(dest)
		if err := tree.CheckPath(dest); err != nil && dest != "." {
			return fmt.Errorf("--file %s: %w; give a DEST inside the job's folder", spec, err)
		}
		g.extraPaths = append(g.extraPaths, dest)
		if err := g.addPath(source, dest, true); err != nil {
			return err
		}
		if g.files[entry] != script {
			return fmt.Errorf("--file %s would replace the script %s; give it another name with PATH:DEST", spec, entry)
		}
	}
	return nil
}

func splitFileSpec(spec string) (source, dest string) {
	if _, err := os.Stat(spec); err != nil { // A name may have a colon in it.
		if i := strings.LastIndexByte(spec, ':'); i > 0 {
			return spec[:i], spec[i+1:]
		}
	}
	return spec, ""
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// addPath lists something that the user named: a file, a folder, a pipe, or "-".
func (g *gatherer) addPath(source, dest string, extra bool) error {
	if source != "-" && isFolder(source) {
		return g.addFolder(source, dest, extra)
	}
	f, err := g.open(source, dest)
	if err != nil {
		return err
	}
	f.extra = extra
	return g.add(f)
}

func (g *gatherer) addStdin(ctx context.Context) error {
	if g.StdinFile == "" {
		return nil
	}
	f, err := g.open(g.StdinFile, "")
	if err == nil {
		m := meter.Start(ctx, "signing stdin", f.Content.Size)
		defer m.End()
		err = f.measure(ctx, m)
	}
	if err == nil && f.Content.Size > 0 {
		g.stdin, g.content[f.Content] = f.Content, f.from
	}
	return err
}

func (g *gatherer) open(source, dest string) (*file, error) {
	g.ReadsStdin = g.ReadsStdin || source == "-" || same(source, "/dev/stdin")
	if source == "-" {
		if g.Stdin == nil {
			return nil, errors.New(`stdin can be read only once; give a file in place of the second "-"`)
		}
		defer func() { g.Stdin = nil }()
		return g.spool("stdin", dest, g.Stdin)
	}
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return nil, unreadable(source, err)
	case g.isSecret(source):
		return nil, errSecret(source)
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; give a file", source)
	case info.Size() > tree.MaxBytes:
		return nil, fmt.Errorf("%s is over the limit of %s; split it", source, text.Size(tree.MaxBytes))
	case info.Mode().IsRegular() && info.Size() > 0: // Files under /proc claim to be empty.
		return regular(source, dest, info), nil
	}
	pipe, err := os.Open(source)
	if err != nil {
		return nil, unreadable(source, err)
	}
	defer pipe.Close()
	return g.spool(source, dest, pipe)
}

// spool keeps what can be read only once in a file with no name, which goes when the Draft is closed.
func (g *gatherer) spool(name, dest string, r io.Reader) (*file, error) {
	temp, err := os.CreateTemp("", "playpen-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(temp.Name())
	g.spools = append(g.spools, temp)
	size, err := io.Copy(temp, io.LimitReader(r, tree.MaxBytes+1))
	if err == nil && size > tree.MaxBytes {
		err = fmt.Errorf("it is over the limit of %s", text.Size(tree.MaxBytes))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	from := origin{name, storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		return storage.Stream(io.NewSectionReader(temp, 0, size)).CopyTo(ctx, w, ref)
	})}
	return newFile(dest, size, from), nil
}

// isSecret reports whether path is the host's folder, that of its keys, or a private key.
func (g *gatherer) isSecret(path string) bool {
	real, err := filepath.EvalSymlinks(path)
	isPrivateKey := same(filepath.Dir(real), string(g.home.Keys())) && !strings.HasSuffix(real, ".pub")
	return err == nil && (isPrivateKey || IsHostFolder(real, g.home))
}

// IsHostFolder reports whether path is, by any name, the host's folder or that of its keys.
func IsHostFolder(path string, h home.Host) bool {
	return same(path, string(h)) || same(path, string(h.Keys()))
}

func errSecret(path string) error {
	return fmt.Errorf("%s holds the host's keys, which are never sent to a machine; name something else", path)
}

func same(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
