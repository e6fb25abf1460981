//go:build linux

package sandbox

import (
	"os"
	"path/filepath"

	"playpen/internal/protocol/job"
	"playpen/storage"
)

// certificatesFile holds the system's authorities, and the one with which the host stands in for a secret's server.
const certificatesFile = "/playpen/certificates.pem"

// systemBundles are where Debian, Fedora, openSUSE and Alpine keep all their authorities.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// certificateVariables are how programs are told which authorities to trust.
var certificateVariables = []string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO",
}

// writeCertificates writes the authorities of the present root, and one more.
func writeCertificates(path, authority string) error {
	var system []byte
	for _, bundle := range systemBundles {
		if len(system) == 0 {
			system, _ = storage.ReadFile(bundle, 2<<20)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte(authority), system...), 0o644)
}

func (spec Spec) certificatesPath() string {
	if spec.Unconfined {
		return filepath.Join(spec.Temp, filepath.Base(certificatesFile))
	}
	return certificatesFile
}

// addSecretVariables gives a command a placeholder for each secret, and has it trust the host's authority.
func (spec Spec) addSecretVariables(env map[string]string) {
	if spec.Authority == "" {
		return
	}
	for _, name := range certificateVariables {
		env[name] = spec.certificatesPath()
	}
	for _, secret := range spec.Network.ParsedSecrets() {
		env[secret.Name] = job.Placeholder(secret.Name)
	}
}
