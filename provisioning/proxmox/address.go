package proxmox

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// parseAddress returns the HOST:PORT in a pasted URL. Proxmox cannot be served
// under a prefix, so the path is dropped. Errors leave the URL out, as it may
// hold a password.
func parseAddress(raw string) (string, error) {
	raw = strings.TrimSpace(raw)
	if ip, err := netip.ParseAddr(raw); err == nil && ip.Is6() {
		raw = "[" + raw + "]"
	}
	if !strings.Contains(raw, "://") {
		raw = "https://" + raw
	}
	malformed := errors.New("the Proxmox URL is malformed; give --url as https://HOST:8006")
	raw, _, _ = strings.Cut(raw, "#")
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Hostname() == "":
		return "", malformed
	case u.Scheme != "https":
		return "", errors.New("the Proxmox URL is not HTTPS, which would expose the token; give --url as https://HOST:8006")
	case u.User != nil:
		return "", errors.New("the Proxmox URL holds a user name or password; " +
			"leave it out, and put an API token in --token-file")
	}
	port := cmp.Or(u.Port(), "8006")
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", malformed
	}
	return net.JoinHostPort(u.Hostname(), port), nil
}
