package job

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"playpen/storage"
)

const (
	// MaxSecrets is how many one job may have.
	MaxSecrets = 32
	// MaxHostPorts is how many one job may have.
	MaxHostPorts = 32
	// MaxSecretSize is the longest value, which has to fit in a header.
	MaxSecretSize = 8 << 10
)

// Loopback is the canonical host of localhost.
const Loopback = "127.0.0.1"

// A Secret lets a job use a value in HTTPS requests to one server, without being given it.
type Secret struct {
	// Name is the job's variable, which holds the Placeholder.
	Name string
	// Host is as CanonicalHost returns it.
	Host string
	Port uint16
}

// ParseSecret reads NAME@HOST[:PORT]. Its errors do not quote s, which a mistake may have filled with the value.
func ParseSecret(s string) (Secret, error) {
	const form = "write it like API_KEY@api.example.com, with the name of your variable and not its value"
	name, server, _ := strings.Cut(strings.TrimSpace(s), "@")
	if !regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`).MatchString(name) || server == "" {
		return Secret{}, errors.New("a secret is NAME@HOST[:PORT]; " + form)
	}
	rule, err := ParseRule(server)
	switch {
	case err != nil:
		return Secret{}, errors.New("what follows the @ of a secret is not HOST[:PORT]; " + form)
	case rule.Below:
		return Secret{}, fmt.Errorf("a secret cannot go to every name below %s; give it once for each host", rule.Host)
	}
	return Secret{name, rule.Host, cmp.Or(rule.Port, 443)}, nil
}

func (s Secret) String() string { return s.Name + "@" + Rule{Host: s.Host, Port: s.Port}.String() }

// Placeholder returns what a job has in place of a secret's value. No placeholder is a part of another.
func Placeholder(name string) string {
	return "playpen-secret-" + storage.RefOf([]byte(name)).Digest.String()[:24]
}

// CheckSecretValue says why a value cannot be put in a header. Its errors do not quote it.
func CheckSecretValue(name, value string) error {
	isUnfit := func(r rune) bool { return r < ' ' || r > '~' }
	switch {
	case strings.TrimSpace(value) == "":
		return fmt.Errorf("$%s is not set, or is empty; export it before you give it as a secret", name)
	case strings.ContainsAny(value, "\r\n"):
		return fmt.Errorf("$%s holds a line break, which no header can; set it again without one", name)
	case strings.ContainsFunc(value, isUnfit) || strings.TrimSpace(value) != value:
		return fmt.Errorf("$%s has a space at one end, or a character that is not printable ASCII; set it again", name)
	case len(value) > MaxSecretSize:
		return fmt.Errorf("$%s is over the limit of %d bytes for a secret", name, MaxSecretSize)
	}
	return nil
}

// ParsedSecrets returns the Secrets of a network that has been checked.
func (n Network) ParsedSecrets() (secrets []Secret) {
	for _, s := range n.Secrets {
		if secret, err := ParseSecret(s); err == nil {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// SecretsFor returns the names of the secrets that may go to a server.
func (n Network) SecretsFor(host string, port uint16) (names []string) {
	for _, s := range n.ParsedSecrets() {
		if s.Host == host && s.Port == port {
			names = append(names, s.Name)
		}
	}
	return names
}

// IsHostPort reports whether a job that connects there means the loopback of the host.
func (n Network) IsHostPort(host string, port uint16) bool {
	return (host == Loopback || host == "::1") && slices.Contains(n.HostPorts, port)
}

// UsesHost reports whether the job has something that only the host can give it.
func (n Network) UsesHost() bool { return len(n.Secrets)+len(n.HostPorts) > 0 }

// Check says why n cannot be signed.
func (n Network) Check() error {
	switch {
	case len(n.Secrets) > MaxSecrets || len(n.HostPorts) > MaxHostPorts:
		return fmt.Errorf("a job may have at most %d secrets and %d host ports", MaxSecrets, MaxHostPorts)
	case slices.Contains(n.HostPorts, 0):
		return errors.New("a host port is a number from 1 to 65535")
	}
	for _, s := range n.Secrets {
		secret, err := ParseSecret(s)
		if err != nil {
			return err
		}
		if isLoopback(secret.Host) && !n.IsHostPort(secret.Host, secret.Port) {
			return fmt.Errorf("the secret %s would go to this computer's own port; add --host-port %d", s, secret.Port)
		}
	}
	_, err := n.Rules()
	return err
}

func isLoopback(host string) bool {
	return host == "::1" || strings.HasPrefix(host, "127.") && isAddress(host)
}
