package wire

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"playpen/storage"
)

// JoinPrefix and then an invitation's secret are the SSH user name of a
// machine that joins. SSH sends it only after the host's key has been checked.
const JoinPrefix = "join:"

const (
	tokenPrefix  = "playpen_"
	tokenVersion = 1
)

// A Token is an invitation: where the host is, both pins, and a one-use secret.
type Token struct {
	Name      string   `json:"n"`
	Addresses []string `json:"a"`
	// HostKey is the fingerprint of the host's SSH key, as ssh-keygen -l prints it.
	HostKey string `json:"h"`
	// Signer is the public signing key, in PKIX form.
	Signer []byte `json:"k"`
	Secret string `json:"s"`
}

// Encode returns the token as one word that needs no quotes.
func (t Token) Encode() (string, error) {
	body, err := json.Marshal(t)
	if err != nil {
		return "", err
	}
	raw := append([]byte{tokenVersion}, body...)
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(raw), nil
}

// ParseToken reads a token, even one that a terminal or a mail program has wrapped.
func ParseToken(s string) (Token, error) {
	s, ok := strings.CutPrefix(strings.Join(strings.Fields(s), ""), tokenPrefix)
	if !ok {
		return Token{}, errors.New("that is not an invitation, which starts with " + tokenPrefix +
			"; get one with `playpen invite --token NAME` on the host")
	}
	raw, err := base64.RawURLEncoding.DecodeString(s)
	end := len(raw) - crc32.Size
	if err != nil || end < 1 || binary.BigEndian.Uint32(raw[end:]) != crc32.ChecksumIEEE(raw[:end]) {
		return Token{}, errors.New("the invitation is cut short or mistyped; copy the whole of it again")
	}
	if raw[0] != tokenVersion {
		return Token{}, fmt.Errorf("the invitation: %w", &storage.VersionError{Got: int(raw[0]), Want: tokenVersion})
	}
	var t Token
	if err := json.Unmarshal(raw[1:end], &t); err != nil {
		return Token{}, fmt.Errorf("the invitation: %w", err)
	}
	return t, nil
}
