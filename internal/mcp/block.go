package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"

	"playpen/internal/text"
	"playpen/storage/tree"
)

// A block is code that is fit to run, under a name inside the workspace.
type block struct{ code, language, filename string }

func parseBlock(code, tag string) (block, error) {
	// One hidden name, so that blocks neither pile up nor show in `ls`.
	b := block{code: code, filename: ".block.sh"}
	switch strings.ToLower(cmp.Or(strings.TrimSpace(tag), "python")) {
	case "python", "py", "python3":
		b.language, b.filename = "python", ".block.py"
	case "bash", "shell":
		b.language = "bash"
	case "sh":
		b.language = "sh"
	default:
		return b, fmt.Errorf("unknown language %.40q; use python, bash or sh", tag)
	}
	if strings.TrimSpace(code) == "" {
		return b, errors.New("the code is empty; send the code to run")
	}
	if named := regexp.MustCompile(`^\x{FEFF}?#[ \t]*filename:([^\r\n]*)`).FindStringSubmatch(code); named != nil {
		name := strings.TrimSpace(named[1])
		b.filename = strings.TrimPrefix(path.Clean(name), "/work/")
		if tree.CheckPath(b.filename) != nil || strings.HasSuffix(name, "/") || strings.ContainsFunc(name, text.Active) {
			return b, fmt.Errorf("the filename %.200q is not in the workspace; use a relative one, such as pkg/a.py", name)
		}
	}
	return b, nil
}

// stage writes the code into dir, and returns the arguments that make `playpen run` send all there and run it.
func (b block) stage(dir *os.Root) ([]string, error) {
	err := dir.MkdirAll(path.Dir(b.filename), 0o700)
	if err == nil {
		err = dir.WriteFile(b.filename, []byte(b.code), 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot save the code: %w; choose another filename", err)
	}
	return []string{"--lang=" + b.language, "--entry=" + b.filename, "--exclude=!*", "--", dir.Name()}, nil
}
