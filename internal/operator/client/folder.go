package client

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"playpen/internal/operator/client/ignore"
	"playpen/internal/protocol/job"
	"playpen/storage/tree"
)

// addFolder lists what is in source, at dest. It follows no link in there, so that
// nothing from outside the folder is sent.
func (g *gatherer) addFolder(source, dest string, extra bool) error {
	if g.isSecret(source) {
		return errSecret(source)
	}
	options := ignore.Options{Exclude: g.Exclude, All: g.SendAll && !extra}
	options.WithRepository = g.live.Action == job.ActionSync
	if !extra && g.Entry != "" {
		inside, _ := filepath.Rel(source, g.Entry)
		options.Named = []string{g.Entry, inside}
	}
	rules, err := ignore.Open(source, options)
	if err != nil {
		return err
	}
	err = folderWalk{gatherer: g, source: source, dest: dest, extra: extra}.add(".", rules)
	g.Rules = rules.Rules()
	return err
}

// A folderWalk lists one folder that the user named.
type folderWalk struct {
	*gatherer
	source, dest string
	extra        bool
}

func (w folderWalk) add(dir string, rules *ignore.Folder) error {
	entries, err := os.ReadDir(filepath.Join(w.source, dir))
	if err != nil {
		return unreadable(filepath.Join(w.source, dir), err)
	}
	before := len(w.files)
	for _, e := range entries {
		if err := w.addEntry(path.Join(dir, e.Name()), e, rules); err != nil {
			return err
		}
	}
	// Scripts expect an empty folder, such as out/, to be there too.
	if name := path.Join(w.dest, dir); len(w.files) == before && name != "." {
		return w.gatherer.add(&file{Entry: tree.Entry{Path: name, Kind: tree.Folder}})
	}
	return nil
}

func (w folderWalk) addEntry(name string, e fs.DirEntry, rules *ignore.Folder) error {
	full, inJob := filepath.Join(w.source, name), path.Join(w.dest, name)
	if why := rules.Judge(name, e.IsDir()); why != ignore.None {
		w.leftOut = append(w.leftOut, omission{inJob, why})
		return nil
	}
	if !e.IsDir() {
		f, err := w.describe(full, name, e)
		if f == nil {
			return err
		}
		f.Path, f.extra = inJob, w.extra
		return w.gatherer.add(f)
	}
	if IsHostFolder(full, w.home) {
		w.note("left out %s, which holds the host's keys", full)
		return nil
	}
	inner, err := rules.Enter(name)
	if err != nil {
		return err
	}
	return w.add(name, inner)
}

// An omission is a path that a rule left out.
type omission struct {
	path string
	why  ignore.Reason
}

// omissions returns the paths that were left out and that no --file has put back, and any note for the user.
func (g *gatherer) omissions() (paths []string, note string) {
	var surprising ignore.LeftOut
	for _, o := range g.leftOut {
		if g.files[o.path] == nil && !slices.Contains(g.extraPaths, o.path) {
			paths = append(paths, o.path)
			surprising.Add(o.path, o.why)
		}
	}
	if names := surprising.String(); names != "" {
		note = "left out " + names + "; to send one, name it with --file, or put !NAME in .playpenignore"
		if g.live.Action != "" { // Those commands have no --file.
			note = "left out " + names + "; to send one, put !NAME in .playpenignore"
		}
	}
	return paths, note
}

// describe returns nil for something that is left out.
func (g *gatherer) describe(full, name string, e fs.DirEntry) (*file, error) {
	info, err := e.Info()
	switch {
	case err != nil:
		return nil, unreadable(full, err)
	case info.Mode().IsRegular():
		return regular(full, name, info), nil
	case info.Mode()&fs.ModeSymlink == 0:
		g.note("left out %s, which is not a regular file", full)
		return nil, nil
	}
	target, err := os.Readlink(full)
	if err != nil {
		return nil, unreadable(full, err)
	}
	if path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(name), target)) {
		how := "name it with --file"
		if g.live.Action != "" {
			how = "copy that with `playpen cp`"
		}
		g.note("left out %s, a link to outside the folder; to send what it points to, %s", full, how)
		return nil, nil
	}
	return &file{Entry: tree.Entry{Kind: tree.Link, Target: target}}, nil
}
