package proxmox

import (
	"errors"
	"fmt"
	"strings"

	"playpen/internal/protocol/text"
	"playpen/storage"
)

const maxTokenFile = 4 << 10

type token struct{ user, id, secret string }

var (
	// The web interface shows the ID and the secret apart, so white space may stand for the "=".
	tokenForm = text.NewPattern(`^(?:PVEAPIToken=)?(([^\s:/\pC]+@[A-Za-z][\w.-]+)![A-Za-z][\w.-]+)` +
		`(?:\s*=\s*|\s+)([A-Za-z0-9-]+)$`)
	// Proxmox's secrets are UUIDs.
	secretForm = text.NewPattern(`(?i)(^|=)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\s*$`)
)

// readToken never quotes the file in an error.
func readToken(path string) (token, error) {
	const next = "save the line USER@REALM!ID=SECRET in a file, and give its path to --token-file"
	if path == "" {
		return token{}, errors.New("no token file is named; " + next)
	}
	data, err := storage.ReadFile(path, maxTokenFile)
	if err != nil {
		if secretForm().MatchString(path) {
			return token{}, errors.New("--token-file was given a token in place of a path; " + next)
		}
		return token{}, fmt.Errorf("cannot read the token file: %w; %s", err, next)
	}
	data, _ = text.Normalize(data)
	m := tokenForm().FindStringSubmatch(strings.Trim(string(data), " \t\r\n\"'"))
	if m == nil {
		return token{}, fmt.Errorf("%s does not hold one Proxmox API token; %s", path, next)
	}
	return token{id: m[1], user: m[2], secret: m[3]}, nil
}
