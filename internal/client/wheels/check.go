package wheels

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"playpen/storage/tree"
)

// checkMembers refuses wheels that a machine could not unpack side by side, since it would
// then refuse every job that has the set.
func checkMembers(files []string) error {
	l := layout{isFolder: map[string]bool{}, room: tree.MaxBytes}
	for _, file := range files {
		if err := l.addWheel(file); err != nil {
			return fmt.Errorf("%s cannot be unpacked (%w); add another version or build of it", filepath.Base(file), err)
		}
	}
	return nil
}

// A layout is the names that a set's wheels take on a machine, and the bytes left for more.
type layout struct {
	isFolder map[string]bool
	room     int64
}

func (l *layout) addWheel(file string) error {
	z, err := zip.OpenReader(file)
	if err != nil {
		return err
	}
	defer z.Close()
	for _, member := range z.File {
		if strings.HasSuffix(member.Name, "/") {
			continue
		}
		if err := l.add(member); err != nil {
			return fmt.Errorf("%.200q: %w", member.Name, err)
		}
	}
	return nil
}

func (l *layout) add(member *zip.File) error {
	if err := tree.CheckPath(member.Name); err != nil {
		return err
	}
	if slices.ContainsFunc(strings.Split(member.Name, "/"), func(part string) bool { return len(part) > 255 }) {
		return errors.New("a part of the name is longer than 255 bytes")
	}
	to := placeOf(member.Name)
	for name := to; name != "."; name = path.Dir(name) {
		if was, taken := l.isFolder[name]; taken && was != (name != to) || !strings.Contains(to, "/") {
			return errors.New("the set would have a file and a folder of one name")
		}
		l.isFolder[name] = name != to
	}
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	n, err := io.Copy(io.Discard, io.LimitReader(content, l.room+1))
	if l.room -= n; l.room < 0 {
		return fmt.Errorf("the set unpacks to more than the limit of %d GiB", tree.MaxBytes>>30)
	}
	return err
}

// placeOf returns where the runner's site package puts a member.
func placeOf(member string) string {
	top, rest, _ := strings.Cut(member, "/")
	switch scheme, below, _ := strings.Cut(rest, "/"); {
	case !strings.HasSuffix(top, ".data"):
		return path.Join("site-packages", member)
	case scheme == "purelib" || scheme == "platlib":
		return path.Join("site-packages", below)
	case scheme == "scripts":
		return path.Join("bin", below)
	default:
		return path.Join("data", below)
	}
}
