package ignore

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// write makes files, each given as NAME or NAME=CONTENT.
func write(t *testing.T, dir string, files ...string) {
	t.Helper()
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func sent(t *testing.T, dir string, o Options) (names []string) {
	t.Helper()
	var walk func(folder string, rules *Folder, err error)
	walk = func(folder string, rules *Folder, err error) {
		if err != nil {
			t.Fatal(err)
		}
		entries, _ := os.ReadDir(filepath.Join(dir, folder))
		for _, e := range entries {
			name := path.Join(folder, e.Name())
			switch {
			case rules.Judge(name, e.IsDir()) != None:
			case e.IsDir():
				inner, err := rules.Enter(name)
				walk(name, inner, err)
			default:
				names = append(names, name)
			}
		}
	}
	rules, err := Open(dir, o)
	walk(".", rules, err)
	slices.Sort(names)
	return names
}

func TestRules(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, ".gitignore=\uFEFFdata/\r\n*.csv\r\n", "main.py", "a.csv", "data/b.csv", "data/c", "data/.netrc",
		".ssh/id_rsa", ".ssh/known_hosts", ".aws/config", "sub/.NPMRC", "sub/.docker/config.json", "sub/config.json",
		"prod.env", "id_rsa_work", "id_rsa_work.pub", "server.key=-----BEGIN EC PRIVATE KEY-----", "ca.pem=CERTIFICATE")
	usual := []string{".gitignore", "ca.pem", "id_rsa_work.pub", "main.py", "sub/config.json"}
	for _, c := range []struct {
		options Options
		more    []string
	}{
		{Options{}, nil},
		{Options{Named: []string{"data/b.csv", ".aws/config"}}, []string{"data/b.csv"}},
		{Options{Exclude: []string{"!data"}}, []string{"data/b.csv", "data/c"}},
		{Options{Exclude: []string{"!data/c"}}, []string{"data/c"}},
		{Options{Exclude: []string{"!.ssh/known_hosts"}}, []string{".ssh/known_hosts"}},
		{Options{Exclude: []string{"!.ssh"}}, []string{".ssh/id_rsa", ".ssh/known_hosts"}},
		{Options{Exclude: []string{"!sub"}}, nil},
		{Options{Exclude: []string{"!sub/**", "!*.json", "!*.key", "!.*/"}}, nil},
		{Options{Exclude: []string{"!.aws/**", "!server.key"}}, []string{".aws/config", "server.key"}},
	} {
		want := slices.Sorted(slices.Values(slices.Concat(usual, c.more)))
		if got := sent(t, dir, c.options); !slices.Equal(got, want) {
			t.Errorf("%+v sends %q, want %q", c.options, got, want)
		}
	}
	if got := sent(t, dir+"/.ssh", Options{}); len(got) != 2 {
		t.Errorf("a folder of credentials that the user named sends %q", got)
	}
}
