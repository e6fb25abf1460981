// Package agent is what a model sends and reads: blocks of code, the files that go with them, and the words of an
// answer. MCP and the Python package's adapters are both thin layers over it.
package agent

import (
	"context"
	"fmt"
	"path"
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

var filenameComment = text.NewPattern(`^\x{FEFF}?#[ \t]*filename:([^\r\n]*)`)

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
	named := filenameComment().FindStringSubmatch(code)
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

// isNamed reports whether the model has given the block a name.
func (b Block) isNamed() bool {
	return b.Filename != job.UnnamedPythonBlock && b.Filename != job.UnnamedShellBlock
}

// ownPath matches the ways in which a script finds the folder that it lies in, or has a library find it.
var ownPath = text.NewPattern(strings.Join([]string{
	`__file__|\b(argv|path)\[0\]`,
	`BASH_SOURCE|\$\{0%|(dirname|readlink|realpath)\b.*\$\{?0`,
	// A library that is given the module, as in Flask(__name__), looks beside it.
	`[(\[,=]\s*(__name__|["']__main__["'])\s*[,)\]]|__loader__`,
	`co_filename|\b(_getframe|currentframe|getfile|getabsfile|getsourcefile|extract_stack)\b|inspect\.stack`,
	// These look beside the file that calls them.
	`\b(dotenv|decouple|environs|read_env|dynaconf|hydra|testfile|DocFileSuite)\b`,
}, "|"))

// onlyOwnName matches the common uses of a script's name that lead to no file.
var onlyOwnName = text.NewPattern(`(getLogger|get_logger)\(\s*__name__|==\s*(__name__|["']__main__["'])`)

// mark tells the runner that a job is this block.
func (b Block) mark(live *job.Live) {
	live.Block = true
	code := onlyOwnName().ReplaceAllString(b.Code, "?")
	live.InWork = !b.isNamed() && ownPath().MatchString(code)
}

// Run runs the block as a script, as r says.
func (b Block) Run(ctx context.Context, call Call, r client.Request) (*client.Result, error) {
	files, err := newCopier(call.Client.Home, nil)
	if err != nil {
		return nil, err
	}
	defer files.close()
	return b.runAsScript(ctx, call, r, files)
}

func (b Block) runAsScript(ctx context.Context, call Call, r client.Request, files *Copier) (*client.Result, error) {
	if err := files.addBlock(b); err != nil {
		return nil, err
	}
	// All that is in the folder was chosen already, so no rule may leave it out.
	r.Target, r.Entry, r.Lang, r.SendAll = files.dest.Name(), b.Filename, b.Language, true
	b.mark(&r.Live)
	return call.Run(ctx, r)
}

// runAsCell gives the block to the interpreter of a live workspace. One that has a name must be there already.
func (b Block) runAsCell(ctx context.Context, call Call, r client.Request) (*client.Result, error) {
	r.Live.Action, r.Target, r.Stdin = job.ActionCell, "-", strings.NewReader(b.Code)
	if b.mark(&r.Live); b.isNamed() {
		r.Live.Name = b.Filename
	}
	return call.Run(ctx, r)
}
