package ignore

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// credentialNames are globs for the files and folders in which well-known tools keep keys, tokens and passwords.
var credentialNames = []string{
	".env*", ".ssh", ".gnupg", ".password-store", "*.kdbx", "*.ppk", "cosign.key",
	"id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk",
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
		matched, _ := path.Match(glob, name)
		return matched
	}
	endsPath := func(ending string) bool { return strings.HasSuffix(file, ending) }
	return slices.ContainsFunc(credentialNames, matchesName) || slices.ContainsFunc(credentialEndings, endsPath)
}

// IsEnvTemplate reports whether a name is such as .env.example, which by custom holds no real values.
func IsEnvTemplate(name string) bool {
	name = strings.ToLower(path.Base(name))
	endings := []string{".example", ".sample", ".template", ".dist"}
	return strings.HasPrefix(name, ".env") && slices.Contains(endings, path.Ext(name))
}
