package site

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"

	"playpen/storage/tree"
)

// A job finds its set through PYTHONPATH, but a script may set that anew. So each Python is also
// given a startup file: a .pth file, whose one line it runs just before it imports sitecustomize.
const startupFile = "playpen-wheels.pth"

// Variable names the set's folder in an unconfined job, which does not have it at /playpen/wheels.
const Variable = "PLAYPEN_WHEELS"

// startupLine puts the hook first on Python's path. It names no set, so one that stays in a workspace suits
// the next job too. Like the user's own packages, the set stays away from a Python that is told to do without
// those, as the one in which pip builds a package is.
const startupLine = "import os, sys; hook = os.environ.get('" + Variable + "', '/playpen/wheels') + '/" + Hook + "'; " +
	"sys.flags.no_user_site or not os.path.isdir(hook) or sys.path[:1] == [hook] or sys.path.insert(0, hook)\n"

// Pythons returns names such as python3.11 for the Pythons that are installed in the usual places under root.
func Pythons(root string) (names []string) {
	isPython := regexp.MustCompile(`^python3\.\d\d?t?$`)
	for _, lib := range []string{"usr/lib", "usr/lib64", "usr/local/lib", "usr/local/bin", "opt/*/lib"} {
		found, _ := fs.Glob(os.DirFS(root), lib+"/python3.*")
		for _, folder := range found {
			if name := path.Base(folder); isPython.MatchString(name) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// AddToHome gives a startup file to a Python such as python3.11, among the user's packages in a job's home.
// It calls chown with the path in home of each thing that it makes. An earlier job may have left anything there.
func AddToHome(home *os.Root, python string, chown func(name string) error) error {
	folder := ""
	for _, part := range []string{".local", "lib", python, packages} {
		folder = path.Join(folder, part)
		err := home.Mkdir(folder, 0o755)
		if err == nil {
			err = chown(folder)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := writeStartupFile(home, folder); err != nil {
		return err
	}
	return chown(path.Join(folder, startupFile))
}

// AddToImage gives one to each Python of the image that is unpacked in dir, as a virtualenv ignores the job's home.
func AddToImage(dir string, image *tree.Index) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	inPackages := regexp.MustCompile(`^((?:.*?/)?lib/python3\.\d+t?/site-packages)/`)
	done := map[string]bool{}
	for _, e := range image.Entries() {
		name := e.Path
		if e.Kind == tree.Folder {
			name += "/"
		}
		match := inPackages.FindStringSubmatch(name)
		if match == nil || done[match[1]] {
			continue
		}
		done[match[1]] = true
		if err := writeStartupFile(root, match[1]); err != nil {
			return err
		}
	}
	return nil
}

// writeStartupFile never opens what is there, which may be a pipe or another name of some file.
func writeStartupFile(root *os.Root, folder string) error {
	name := path.Join(folder, startupFile)
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return root.WriteFile(name, []byte(startupLine), 0o644)
}
