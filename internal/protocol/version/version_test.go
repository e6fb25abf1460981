package version

import (
	"os"
	"strings"
	"testing"
)

func TestThePythonPackageHasTheSameVersion(t *testing.T) {
	project, err := os.ReadFile("../../../python/pyproject.toml")
	if want := "\nversion = \"" + String() + "\"\n"; err != nil || !strings.Contains(string(project), want) {
		t.Errorf("pyproject.toml lacks %q: %v", want, err)
	}
}
