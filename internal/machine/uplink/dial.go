package uplink

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/wire"
)

const (
	connectTimeout   = 5 * time.Second
	handshakeTimeout = 15 * time.Second
	keepAlive        = 15 * time.Second
)

// At returns the identity with host, as HOST or HOST:PORT, in place of its
// addresses. The pins stay. An empty host changes nothing.
func (id Identity) At(host string) Identity {
	if host == "" {
		return id
	}
	if _, _, err := net.SplitHostPort(host); err != nil && len(id.Addresses) > 0 {
		_, port, _ := net.SplitHostPort(id.Addresses[0])
		host = net.JoinHostPort(strings.Trim(host, "[]"), port)
	}
	id.Addresses = []string{host}
	return id
}

// A refusal is the true host's reason for not letting us in.
type refusal struct{ reason string }

func (r refusal) Error() string { return "the host refused: " + r.reason }

// IsRefusal reports whether the true host turned this key away, so that trying again is of no use.
func IsRefusal(err error) bool { return errors.As(err, new(refusal)) }

// candidates yields the addresses, and ahead of a .local name those that are claimed
// for it. The network is asked only once all before it have failed.
func (id Identity) candidates(ctx context.Context) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, address := range id.Addresses {
			if host, port, _ := net.SplitHostPort(address); isLocalName(host) {
				for _, ip := range askNeighbours(ctx, host) {
					if !yield(net.JoinHostPort(ip.String(), port)) {
						return
					}
				}
			}
			if !yield(address) {
				return
			}
		}
	}
}

// connect tries each address in turn.
func (id Identity) connect(ctx context.Context, user string) (*ssh.Client, error) {
	var causes []string
	for address := range id.candidates(ctx) {
		client, err := id.handshake(ctx, address, user)
		if err == nil || errors.As(err, new(refusal)) || ctx.Err() != nil {
			return client, err
		}
		var netErr *net.OpError
		if errors.As(err, &netErr) {
			err = netErr.Err
		}
		causes = append(causes, fmt.Sprintf("%s (%v)", address, err))
	}
	return nil, fmt.Errorf("cannot reach the host at %s; "+
		"check that `playpen-serve` is running there, at that address, or give another with --host",
		strings.Join(causes, " or "))
}

// visit logs in and leaves, for when the user name is the whole request.
func (id Identity) visit(ctx context.Context, user string) error {
	client, err := id.connect(ctx, user)
	if err == nil {
		client.Close()
	}
	return err
}

var errWrongHost = errors.New("its key is not the pinned one, so it is another computer, or the host was set up " +
	"again and must invite this machine again")

func (id Identity) handshake(ctx context.Context, address, user string) (*ssh.Client, error) {
	key, err := id.key()
	if err != nil {
		return nil, err
	}
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	clientVersion := "SSH-2.0-Playpen"
	if strings.HasPrefix(user, wire.JoinPrefix) {
		clientVersion = wire.EnrollingClient
	}
	var refused refusal
	secure := ssh.SupportedAlgorithms()
	buffered := bufferedConn{conn, bufio.NewReaderSize(watchedConn{conn}, 256<<10)}
	c, channels, requests, err := ssh.NewClientConn(buffered, address, &ssh.ClientConfig{
		Config: ssh.Config{
			KeyExchanges: secure.KeyExchanges, MACs: secure.MACs,
			Ciphers: []string{ssh.CipherAES128GCM, ssh.CipherChaCha20Poly1305},
		},
		ClientVersion:     clientVersion,
		User:              user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyAlgorithms: secure.HostKeys,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if ssh.FingerprintSHA256(key) != id.HostKey {
				return errWrongHost
			}
			return nil
		},
		BannerCallback: func(message string) error {
			refused.reason = message
			return nil
		},
	})
	switch {
	case err == nil:
		return ssh.NewClient(c, channels, requests), nil
	case refused.reason != "":
		return nil, refused
	case errors.Is(err, errWrongHost):
		return nil, errWrongHost
	}
	return nil, err
}

// A watchedConn fails once the host has been silent for three keep-alives.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(3 * keepAlive)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// A bufferedConn reads many packets at once, where the SSH library would make two calls for each.
type bufferedConn struct {
	net.Conn
	r *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.r.Read(p) }
