package site

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	maxBytecode = 16 << 20
	// block is what a file is taken to need beyond its size.
	block = 4096
)

// BytecodeRoom returns how many bytes it may take to compile the set in dir.
func BytecodeRoom(dir string) (int64, error) {
	room := int64(64 << 20)
	err := filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".py") {
			return err
		}
		info, err := e.Info()
		if err == nil {
			room += 4 * (info.Size() + block)
		}
		return err
	})
	return room, err
}

// KeepBytecode copies up to room bytes of .pyc files into the set in dir, and replaces
// nothing. They are from prefix, the pycache_prefix of a Python that saw the set at seenAt.
// Anything may lie in there, but nothing may still be changing it.
func KeepBytecode(dir, prefix, seenAt string, room int64) error {
	top := regexp.QuoteMeta(filepath.Join(prefix, seenAt))
	compiled := regexp.MustCompile(`^` + top + `/(.+)\.[a-z]{1,16}-?\d{1,4}\.pyc$`)
	return filepath.WalkDir(prefix, func(path string, e fs.DirEntry, _ error) error {
		m := compiled.FindStringSubmatch(path)
		if m == nil || !e.Type().IsRegular() {
			return nil
		}
		source := filepath.Join(dir, m[1]+".py")
		to := filepath.Join(filepath.Dir(source), "__pycache__", e.Name())
		_, noSource := os.Lstat(source)
		_, vacant := os.Lstat(to)
		wanted := noSource == nil && errors.Is(vacant, fs.ErrNotExist)
		info, err := e.Info()
		if err == nil && wanted && info.Size() <= min(maxBytecode, room-block) {
			if code, err := os.ReadFile(path); err == nil {
				room -= info.Size() + block
				return errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, code, 0o644))
			}
		}
		return nil
	})
}
