package site

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
)

func install(t *testing.T, members map[string]string) (string, error) {
	var buf bytes.Buffer
	z := zip.NewWriter(&buf)
	for name, content := range members {
		h := &zip.FileHeader{Name: name}
		if name == "link" {
			h.SetMode(fs.ModeSymlink | 0o777)
		}
		w, _ := z.CreateHeader(h)
		_, _ = w.Write([]byte(content))
	}
	z.Close()
	dir := t.TempDir()
	_ = os.Mkdir(filepath.Join(dir, Wheels), 0o755)
	if err := os.WriteFile(filepath.Join(dir, Wheels, "A_b-1.0-py3-none-any.whl"), buf.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	err := Install(t.Context(), dir, job.Wheels{Files: job.Files{Name: "set"}}, false)
	foreseen := Check(t.Context(), []string{filepath.Join(dir, Wheels, "A_b-1.0-py3-none-any.whl")})
	if (foreseen == nil) != (err == nil) {
		t.Errorf("Install gave %v, and Check %v", err, foreseen)
	}
	return dir, err
}

func TestEachPartGoesToItsPlace(t *testing.T) {
	dir, err := install(t, map[string]string{
		"a/__init__.py": "1", "a-1.0.data/platlib/b.py": "2", "a-1.0.data/scripts/old": "#!python\nx", "link": "/",
		"a-1.0.dist-info/entry_points.txt": "[console_scripts]\r\nnew = a.cli:app.run [extra]\r\n../out = a:b\r\n" +
			"[other]\r\nnot = a:b\r\n",
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"site-packages/a/__init__.py": "1", "site-packages/b.py": "2", "site-packages/link": "/",
		"bin/old": "#!/usr/bin/env python3\n", "bin/new": "sys.exit(app.run())",
		"hook/sitecustomize.py": `["set","",["a-b==1.0"],0]`,
	} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); !strings.Contains(string(got), want) {
			t.Errorf("%s holds %.80q, %v", name, got, err)
		}
	}
	if commands, _ := os.ReadDir(filepath.Join(dir, Bin)); len(commands) != 2 {
		t.Errorf("the commands are %v", commands)
	}
}

func TestNoNameLeavesItsFolder(t *testing.T) {
	for _, name := range []string{"../hook/x", "/x", "a.data/scripts/../../../x"} {
		if _, err := install(t, map[string]string{name: "x"}); err == nil {
			t.Errorf("%s was unpacked", name)
		}
	}
}

func TestCommandsThatCannotBeMadeAreForeseen(t *testing.T) {
	for _, name := range []string{"tool", strings.Repeat("x", 300)} {
		if _, err := install(t, map[string]string{
			"a-1.0.dist-info/entry_points.txt": "[console_scripts]\n" + name + " = a:b\n", "a-1.0.data/scripts/tool/helper": "",
		}); err == nil {
			t.Errorf("%.10s was made", name)
		}
	}
}
