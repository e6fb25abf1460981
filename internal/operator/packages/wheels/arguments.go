package wheels

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxPiped caps a requirements file that comes through a pipe.
const maxPiped = 16 << 20

// arguments returns pip's arguments for the request. They may name files that it makes in temp.
func (r Request) arguments(temp string) (args []string, _ error) {
	for i, file := range slices.Concat(r.Files, r.Constraints) {
		option := "--requirement="
		if i >= len(r.Files) {
			option = "--constraint="
		}
		path, err := r.rereadable(file, temp)
		if err != nil {
			return nil, err
		}
		args = append(args, option+path)
	}
	for _, name := range r.Packages {
		_, err := os.Stat(name)
		extension := strings.ToLower(filepath.Ext(name))
		if err == nil && (extension == ".txt" || extension == ".in") {
			return nil, fmt.Errorf("%s looks like a requirements file; put -r before it", name)
		}
		if err != nil && extension == ".whl" && !strings.ContainsAny(name, ":@") {
			return nil, fmt.Errorf("%s does not exist; check its name", name)
		}
	}
	return slices.Concat(r.Options, args, []string{"--"}, r.Packages), nil
}

// rereadable returns where pip can read a requirements file, which it may have to do twice.
func (r Request) rereadable(file, temp string) (string, error) {
	if file == "-" || file == "/dev/stdin" {
		return copyPipe(r.Stdin, temp)
	}
	if strings.Contains(file, "://") {
		return file, nil
	}
	info, err := os.Stat(file)
	if err != nil || info.IsDir() {
		return "", fmt.Errorf("%s is not a requirements file; check its name", file)
	}
	if info.Mode().IsRegular() {
		return file, nil
	}
	pipe, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer pipe.Close()
	return copyPipe(pipe, temp)
}

func copyPipe(pipe io.Reader, temp string) (string, error) {
	f, err := os.CreateTemp(temp, "piped")
	if err != nil {
		return "", err
	}
	size, err := io.Copy(f, io.LimitReader(pipe, maxPiped+1))
	if size > maxPiped {
		err = fmt.Errorf("the piped requirements are longer than the limit of %d MiB; check the command", maxPiped>>20)
	}
	return f.Name(), errors.Join(err, f.Close())
}

// nameCopies words an error without the paths of copyPipe's files, which mean nothing to the user.
func nameCopies(err error, temp string) error {
	copies := regexp.MustCompile(regexp.QuoteMeta(filepath.Join(temp, "piped")) + `\d+`)
	if !copies.MatchString(err.Error()) {
		return err
	}
	return errors.New(copies.ReplaceAllString(err.Error(), "the piped requirements"))
}
