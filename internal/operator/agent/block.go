// Package agent is what a model sends and reads: blocks of code, the files that go with them, and the words of an
// answer. MCP and the Python package's adapters are both thin layers over it.
package agent

import (
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// A Block is code that is fit to run, under a name inside the workspace.
type Block struct {
	Code string `json:"code"`
	// Language is python, bash or sh.
	Language string `json:"language"`
	Filename string `json:"filename"`
}

// A BadBlockError says what the model has to change about a block, or about the files that it named.
type BadBlockError struct{ error }

func badBlock(format string, args ...any) error { return BadBlockError{fmt.Errorf(format, args...)} }

// ParseBlock checks code and its language as a model wrote them.
func ParseBlock(code, language string) (Block, error) {
	// Blocks share one hidden name, so that they neither pile up nor show in `ls`.
	b := Block{Code: code, Filename: job.UnnamedShellBlock}
	switch strings.ToLower(strings.TrimSpace(language)) {
	case "python", "py", "python3":
		b.Language, b.Filename = "python", job.UnnamedPythonBlock
	case "bash", "shell":
		b.Language = "bash"
	case "sh":
		b.Language = "sh"
	default:
		return b, badBlock("unknown language '%.40s'; only blocks marked python, bash or sh are run", language)
	}
	if strings.TrimSpace(code) == "" {
		return b, badBlock("the block is empty; send the code to run")
	}
	if !utf8.ValidString(code) {
		return b, badBlock("the code is not valid UTF-8; write such characters as escapes")
	}
	named := regexp.MustCompile(`^\x{FEFF}?#[ \t]*filename:([^\r\n]*)`).FindStringSubmatch(code)
	if named == nil {
		return b, nil
	}
	name := strings.TrimSpace(named[1])
	b.Filename = strings.TrimPrefix(path.Clean(name), "/work/")
	if tree.CheckPath(b.Filename) != nil || strings.HasSuffix(name, "/") || strings.ContainsFunc(name, text.Active) {
		return b, badBlock("the filename %.200q is not in the workspace; use a relative one, such as pkg/a.py", name)
	}
	return b, nil
}

// AddFiles copies the files that go with a block.
type AddFiles func(*Copier) error

// Run runs the block as r says, together with the files that addFiles copies. That may be nil.
func (b Block) Run(ctx context.Context, call Call, r client.Request, addFiles AddFiles) (*client.Result, error) {
	// The files are copied first, so that one that changes meanwhile cannot fail the run.
	dir, err := os.MkdirTemp("", "playpen-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if addFiles != nil {
		if err := addFiles(&Copier{dest: root, home: call.Client.Home}); err != nil {
			return nil, err
		}
	}
	err = root.MkdirAll(path.Dir(b.Filename), 0o700)
	if err == nil {
		err = root.WriteFile(b.Filename, []byte(b.Code), 0o600)
	}
	if err != nil {
		return nil, badBlock("cannot save the code: %w; choose another name", err)
	}
	// All that is in the folder was chosen already, so no rule may leave it out.
	r.Target, r.Entry, r.Lang, r.SendAll = dir, b.Filename, b.Language, true
	r.Live.Block = true
	return call.Run(ctx, r)
}
