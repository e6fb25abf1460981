package ignore

import (
	"bytes"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"playpen/storage"
)

// credentialNames are globs for the files and folders in which well-known tools keep keys, tokens and passwords.
// One that starts with a star must have no other wildcard.
var credentialNames = []string{
	".env*", ".ssh", ".gnupg", ".password-store", "*.kdbx", "*.ppk", "cosign.key",
	"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", `id_rsa[_\-]*`, `id_ecdsa[_\-]*`, `id_ed25519[_\-]*`,
	".aws", ".azure", ".kube", ".oci", ".boto", ".s3cfg", "rclone.conf", ".dockercfg", ".vault-token",
	"credentials.json", ".credentials.json", "application_default_credentials.json",
	"client_secret*.json", "service-account*.json", "service_account*.json",
	".terraformrc", ".terraform.d", "*.tfstate", "*.tfstate.backup",
	".netrc", "_netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd",
	".huggingface", ".kaggle", "kaggle.json",
	".bash_history", ".zsh_history", ".python_history", ".psql_history", ".mysql_history",
}

// credentialEndings are the same, where the last name of the path is too ordinary to go by.
var credentialEndings = []string{
	"/.docker/config.json", "/.config/gcloud", "/.config/gh", "/.config/git/credentials", "/containers/auth.json",
	"/.cargo/credentials", "/.cargo/credentials.toml", "/.gem/credentials", "/.m2/settings.xml",
	"/huggingface/token", "/huggingface/stored_tokens", "/.streamlit/secrets.toml", "/.codex/auth.json",
}

// IsCredential reports whether an absolute path, in any letter case, is a well-known place for credentials.
func IsCredential(file string) bool {
	file = strings.ToLower(filepath.ToSlash(file))
	name := path.Base(file)
	matchesName := func(glob string) bool {
		// Every file of a folder comes here, and its first letter rules out most of the globs.
		if glob[0] != '*' && glob[0] != name[0] || glob[0] == '*' && !strings.HasSuffix(name, glob[1:]) {
			return false
		}
		matched, _ := path.Match(glob, name)
		return matched
	}
	endsPath := func(ending string) bool { return strings.HasSuffix(file, ending) }
	wellKnown := slices.ContainsFunc(credentialNames, matchesName) || slices.ContainsFunc(credentialEndings, endsPath)
	return wellKnown && path.Ext(name) != ".pub"
}

// mayBeCredential reports whether a file is of a kind that holds real secrets as often as it holds a test's.
// Such a file is sent only if git tracks it.
func mayBeCredential(file string) bool {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".env", ".p12", ".pfx":
		return true
	case ".key", ".pem":
		f, err := storage.OpenRegular(file)
		if err != nil {
			return false
		}
		defer f.Close()
		start, _ := io.ReadAll(io.LimitReader(f, 64<<10))
		return bytes.Contains(start, []byte("PRIVATE KEY"))
	}
	return false
}

// IsEnvTemplate reports whether a name is such as .env.example, which by custom holds no real values.
func IsEnvTemplate(name string) bool {
	name = strings.ToLower(path.Base(name))
	endings := []string{".example", ".sample", ".template", ".dist"}
	return strings.HasPrefix(name, ".env") && slices.Contains(endings, path.Ext(name))
}
