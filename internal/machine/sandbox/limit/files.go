//go:build linux

package limit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// read returns a file of the kernel's, or nothing if it has gone.
func read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}

func write(dir, name string, value any) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, value)
	return errors.Join(err, f.Close())
}

// optional passes over a setting that this kernel does not have.
func optional(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// sum adds up the numbers in the lines of table that start with those words.
func sum(table string, keys ...string) (total int64) {
	for line := range strings.Lines(table) {
		for _, key := range keys {
			if !strings.HasPrefix(line, key) {
				continue
			}
			if fields := strings.Fields(line); len(fields) > 1 && fields[0] == key {
				n, _ := strconv.ParseInt(fields[1], 10, 64)
				total += n
			}
		}
	}
	return total
}
