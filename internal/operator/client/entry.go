package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// maxScriptSize is the most of an entry script that is read into memory to normalise it.
const maxScriptSize = 16 << 20

// interpreters has the command for each --lang and each extension.
var interpreters = map[string]string{
	"py": "python3", "python": "python3", "python3": "python3",
	"sh": "sh", "bash": "bash", "shell": "bash",
	"js": "node", "mjs": "node", "cjs": "node", "javascript": "node", "node": "node",
	"rb": "ruby", "ruby": "ruby", "pl": "perl", "perl": "perl", "php": "php", "lua": "lua",
	"r": "Rscript", "jl": "julia", "julia": "julia", "awk": "awk -f", "go": "go run",
}

func interpreterOf(name string) string {
	ext := strings.ToLower(strings.TrimPrefix(path.Ext(name), "."))
	if ext == "sh" {
		ext = "bash" // With no shebang, its author has most likely tried it with bash.
	}
	return interpreters[ext]
}

// chooseEntry returns the script to start in a folder.
func (g *gatherer) chooseEntry() (string, error) {
	if g.Entry != "" {
		entry := path.Clean(g.Entry)
		inside, err := filepath.Rel(g.Target, g.Entry)
		if g.files[entry] == nil && err == nil {
			entry = inside // The shell completes it with the folder's name in front.
		}
		if f := g.files[entry]; f == nil || !f.IsFile() {
			return "", fmt.Errorf("the entry %s is not among the files of %s; "+
				"check its name, and that it is not excluded or a link", g.Entry, g.Target)
		}
		return entry, nil
	}
	var scripts, usual []string
	isBelowTop := func(name string) bool { return strings.Contains(name, "/") }
	atTop := slices.DeleteFunc(slices.Collect(maps.Keys(g.files)), isBelowTop)
	slices.Sort(atTop)
	for _, name := range atTop {
		f, ext := g.files[name], path.Ext(name)
		runnable := interpreterOf(name) != "" || f.Kind == tree.Executable && ext == ""
		if !f.IsFile() || !runnable {
			continue
		}
		scripts = append(scripts, name)
		switch strings.ToLower(strings.TrimSuffix(name, ext)) {
		case "main", "__main__", "run", "index":
			usual = append(usual, name)
		}
	}
	if len(usual) > 0 {
		scripts = usual
	}
	switch len(scripts) {
	case 0:
		return "", fmt.Errorf("%s has no script at its top; say which file to start with --entry FILE", g.Target)
	case 1:
		return scripts[0], nil
	}
	return "", fmt.Errorf("%s has several scripts (%s); say which to start with --entry FILE",
		g.Target, text.Clip(strings.Join(scripts, ", "), 200))
}

// normalise gives the entry script UTF-8 and LF line ends before it is signed, and returns how it
// begins. No other file is ever changed.
func (g *gatherer) normalise(entry string) ([]byte, error) {
	f := g.files[entry]
	var buf bytes.Buffer
	head := f.Content
	head.Size = min(head.Size, maxScriptSize)
	if err := f.from.CopyTo(context.Background(), &buf, head); err != nil {
		return nil, err
	}
	script := buf.Bytes()
	if len(script) <= maxScriptSize {
		var changes []string
		if script, changes = text.Normalize(script); len(changes) > 0 {
			g.note("corrected %s in the copy of %s that is signed", strings.Join(changes, " and "), f.from.name)
		}
		f.from, f.Content.Size, f.stamp = inMemory(f.from.name, script), int64(len(script)), stamp{}
	}
	if isProgram(script) {
		f.Kind = tree.Executable
	} else if g.Target == "-" && g.Lang == "" && !bytes.HasPrefix(script, []byte("#!")) {
		g.Lang = "python"
		g.note("running stdin as Python; give --lang for another language")
	}
	return script, nil
}

func isProgram(head []byte) bool { return bytes.HasPrefix(head, []byte("\x7fELF")) }

// commandFor returns how to start a script: by lang, else its shebang, else its extension.
func commandFor(entry string, head []byte, lang string) ([]string, error) {
	arg := entry
	if strings.HasPrefix(entry, "-") || strings.HasPrefix(entry, "+") {
		arg = "./" + entry
	}
	lang = cmp.Or(interpreters[strings.ToLower(lang)], lang)
	line, _, _ := bytes.Cut(head, []byte("\n"))
	shebang, hasShebang := strings.CutPrefix(string(line[:min(len(line), 1024)]), "#!")
	switch {
	case strings.TrimSpace(lang) != "":
		return append(strings.Fields(lang), arg), nil
	case hasShebang && strings.TrimSpace(shebang) != "":
		return append(shebangWords(shebang), arg), nil
	case isProgram(head):
		return []string{"./" + entry}, nil
	case interpreterOf(entry) != "":
		return append(strings.Fields(interpreterOf(entry)), arg), nil
	}
	return nil, fmt.Errorf("cannot tell how to run %s; give it a #! line, or say with --lang, such as --lang python",
		entry)
}

// shebangWords splits the line at spaces, as macOS does and authors expect. It drops
// a plain `env`, so that the sandbox can say which program is missing.
func shebangWords(line string) []string {
	words := strings.Fields(line)
	if path.Base(words[0]) != "env" || len(words) == 1 {
		return words
	}
	if words[1] == "-S" { // The rest may hold quotes, which env itself has to read.
		return []string{"env", "-S", strings.TrimSpace(line[strings.Index(line, "-S")+2:])}
	}
	if strings.HasPrefix(words[1], "-") || strings.Contains(words[1], "=") {
		return words
	}
	return words[1:]
}
