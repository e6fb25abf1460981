//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const smallSize = 1024

func write(name, content string) {
	check(os.MkdirAll(filepath.Dir(name), 0o755))
	check(os.WriteFile(name, []byte(content), 0o644))
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// emptied returns a function that makes each folder anew.
func emptied(dirs ...string) func() {
	return func() {
		for _, dir := range dirs {
			check(os.RemoveAll(dir))
			check(os.Mkdir(dir, 0o755))
		}
	}
}

func writeRandom(name string, size int64) {
	check(os.MkdirAll(filepath.Dir(name), 0o755))
	f := must(os.Create(name))
	must(io.CopyN(f, rand.Reader, size))
	check(f.Close())
}

func smallName(dir string, i int) string { return fmt.Sprintf("%s/%d/%d", dir, i/100, i) }

// writeSmall gives dir that many files, with content that no cache can have seen.
func writeSmall(dir string, files int) {
	for i := range files {
		writeRandom(smallName(dir, i), smallSize)
	}
}

// holds returns a function that checks how much has arrived in dir.
func holds(dir string, files int, size int64) func() {
	return func() {
		gotFiles, gotSize := 0, int64(0)
		check(filepath.WalkDir(dir+"/", func(path string, e fs.DirEntry, err error) error {
			if err == nil && e.Type().IsRegular() && filepath.Ext(path) != ".sh" {
				gotFiles, gotSize = gotFiles+1, gotSize+must(e.Info()).Size()
			}
			return err
		}))
		if gotFiles != files || gotSize != size {
			check(fmt.Errorf("%s holds %d files of %d bytes, and not %d of %d", dir, gotFiles, gotSize, files, size))
		}
	}
}
