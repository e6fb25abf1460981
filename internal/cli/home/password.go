package home

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"playpen/internal/cli/console"
	"playpen/signing"
)

// The variables that hold the password of the signing key, and that of the one that is to replace it.
const (
	PasswordVariable    = "COSIGN_PASSWORD"
	NewPasswordVariable = "PLAYPEN_NEW_PASSWORD"
)

// unlocked maps the PEM of each encrypted key that this process has opened to its signer, so that it asks only once.
var unlocked sync.Map

// unlock opens the private key that was read from path. If it is encrypted, its password is
// in the first of the variables that is set, or else is asked for.
func unlock(path string, pem []byte, variables ...string) (*signing.Signer, error) {
	if !signing.IsEncrypted(pem) {
		return signing.NewSigner(pem)
	}
	if signer, ok := unlocked.Load(string(pem)); ok {
		return signer.(*signing.Signer), nil
	}
	signer, err := decrypt(path, pem, variables)
	if err == nil {
		unlocked.Store(string(pem), signer)
	}
	return signer, err
}

// A passwordError says that the password is wrong or missing, and that the key's file may be fine.
type passwordError struct{ error }

func (e passwordError) Unwrap() error { return e.error }

func passwordErrorf(format string, args ...any) error {
	return passwordError{fmt.Errorf(format, args...)}
}

func decrypt(path string, pem []byte, variables []string) (*signing.Signer, error) {
	for _, variable := range variables {
		if password, ok := os.LookupEnv(variable); ok {
			signer, err := signing.NewEncryptedSigner(pem, []byte(password))
			if errors.Is(err, signing.ErrPassword) {
				err = passwordErrorf("$%s does not open the key %s; set $%s to its password", variable, path, variables[0])
			}
			return signer, err
		}
	}
	// cosign encrypts a key even when it is given no password.
	if signer, err := signing.NewEncryptedSigner(pem, []byte{}); !errors.Is(err, signing.ErrPassword) {
		return signer, err
	}
	// A program that captures our stderr, such as an agent's, has nobody waiting to type.
	var tty *os.File
	if console.IsTerminal(os.Stderr) {
		tty, _ = os.OpenFile("/dev/tty", os.O_RDWR, 0)
	}
	if tty == nil {
		return nil, passwordErrorf("the key %s needs a password, and there is no terminal to ask on; "+
			"set $%s for the program that starts playpen", path, variables[0])
	}
	defer tty.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for range 3 {
		password, err := console.AskPassword(ctx, tty, tty, "Password of "+path+": ")
		if err != nil {
			return nil, passwordError{err}
		}
		if signer, err := signing.NewEncryptedSigner(pem, password); !errors.Is(err, signing.ErrPassword) {
			return signer, err
		}
		fmt.Fprintln(tty, "That is not its password.")
	}
	return nil, passwordErrorf("the key %s was not opened; if its password is lost, see `playpen keys rotate --help`",
		path)
}

// IsEncrypted reports whether a private key is there, and needs a password.
func (k Keys) IsEncrypted(name KeyName) bool {
	encrypted, _ := readKey(k.privateKeyFile(name), isEncrypted)
	return encrypted
}

func isEncrypted(pem []byte) (bool, error) { return signing.IsEncrypted(pem), nil }

// CheckUnattended says why a program with no terminal could not sign, if it could not.
func (k Keys) CheckUnattended() error {
	if !k.IsEncrypted(SigningKey) {
		return nil
	}
	path := k.privateKeyFile(SigningKey)
	_, err := readKey(path, func(pem []byte) (*signing.Signer, error) {
		return signing.NewEncryptedSigner(pem, []byte(os.Getenv(PasswordVariable)))
	})
	if errors.Is(err, signing.ErrPassword) {
		return fmt.Errorf("the key %s needs a password, which cannot be asked for here; "+
			"set $%s to it for the program that starts playpen", path, PasswordVariable)
	}
	return err
}
