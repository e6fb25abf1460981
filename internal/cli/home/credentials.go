package home

import (
	"encoding/pem"
	"fmt"
	"strings"
)

type accessKey = struct{ ID, Secret string }

// readCredentials reads the profiles [default] and [grant] of a file in the AWS format.
// Lines above any profile belong to [default], so a file of AWS_ variables will do.
// No error repeats a line, since it may hold a secret.
func readCredentials(path string) (main, grant accessKey, _ error) {
	data, err := readSettings(path)
	if err != nil {
		return main, grant,
			fmt.Errorf("the bucket's credentials_file: %w; put aws_access_key_id and aws_secret_access_key there", err)
	}
	key, hasGrant := &main, false
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		name, value, isSetting := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		name, value = strings.ToLower(strings.TrimSpace(name)), strings.Trim(strings.TrimSpace(value), `"'`)
		var field *string
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			profile, _, _ := strings.Cut(strings.ToLower(line[1:]), "]")
			key = map[string]*accessKey{"default": &main, "grant": &grant}[strings.TrimSpace(profile)]
			hasGrant = hasGrant || key == &grant
		case key == nil:
		case !isSetting:
			return main, grant, fmt.Errorf("%s, line %d: expected `aws_access_key_id = …` or `aws_secret_access_key = …`; "+
				"correct that line", path, i+1)
		case name == "aws_access_key_id":
			field = &key.ID
		case name == "aws_secret_access_key":
			field = &key.Secret
		case name == "aws_session_token":
			return main, grant, fmt.Errorf("%s, line %d: this is a temporary key, which would expire; give one that does not",
				path, i+1)
		}
		if field == nil {
			continue
		}
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return main, grant, fmt.Errorf("%s, line %d: "+
				"the value has a space, a curly quote or another character that no key has; correct that line", path, i+1)
		}
		*field = value
	}
	switch {
	case main.ID == "" || main.Secret == "":
		err = fmt.Errorf("%s has no key under [default]; give aws_access_key_id and aws_secret_access_key", path)
	case hasGrant && (grant.ID == "" || grant.Secret == ""):
		err = fmt.Errorf("%s has no key under [grant]; "+
			"give aws_access_key_id and aws_secret_access_key, or take the profile out", path)
	}
	return main, grant, err
}

// readCertificates returns only the certificates of a PEM file. Machines are sent
// them, and the file may hold a private key too.
func readCertificates(path string) (certificates []byte, _ error) {
	data, err := readSettings(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if len(certificates) == 0 || len(certificates) > maxAuthority {
		return nil, fmt.Errorf("%s must hold PEM certificates, %d KiB at most", path, maxAuthority>>10)
	}
	return certificates, nil
}
