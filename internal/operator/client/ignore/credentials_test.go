package ignore

import (
	"strings"
	"testing"
)

func TestEveryGlobForCredentialsMatches(t *testing.T) {
	for _, glob := range credentialNames {
		name := strings.NewReplacer("*", "x", `[_\-]`, "_").Replace(glob)
		if !IsCredential("/home/me/" + strings.ToUpper(name)) {
			t.Errorf("%s does not match %s", glob, name)
		}
	}
}
