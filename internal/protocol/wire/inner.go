package wire

import (
	"crypto/ed25519"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// A stream carries an SSH connection from playpen to the runner, which the key in the signed job authenticates.
// These are the types of its channels.
const (
	// ChannelShell is opened once, with a Terminal as its data.
	ChannelShell = "shell"
	// ChannelForward is opened for each connection to the job's port.
	ChannelForward = "forward"
)

// RequestResize is a request on a shell's channel, with a Terminal as its data.
const RequestResize = "resize"

// A Terminal is the size of a shell's window, in SSH's encoding.
type Terminal struct{ Columns, Rows uint32 }

// AsNetConn lets the SSH library use a stream. It has no addresses, and deadlines are kept by closing it.
func AsNetConn(stream io.ReadWriteCloser) net.Conn { return streamConn{stream} }

type streamConn struct{ io.ReadWriteCloser }

func (streamConn) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (streamConn) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (streamConn) SetDeadline(time.Time) error      { return nil }
func (streamConn) SetReadDeadline(time.Time) error  { return nil }
func (streamConn) SetWriteDeadline(time.Time) error { return nil }

// NewStreamKey returns a key for one side of one stream.
func NewStreamKey() (ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(key)
}

// SpliceChannel copies between a TCP connection and a channel until both directions have ended, and closes both.
// The end of one direction is passed on, and leaves the other open.
func SpliceChannel(conn net.Conn, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer conn.Close()
	defer channel.Close()
	go func() {
		ssh.DiscardRequests(requests)
		_ = conn.SetReadDeadline(time.Now()) // The channel is closed, but may still hold bytes for conn.
	}()
	go func() {
		if n, _ := channel.Stderr().Read(make([]byte, 1)); n > 0 { // No honest peer writes to this stream.
			conn.Close()
		}
	}()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		if _, err := io.Copy(channel, conn); err != nil || channel.CloseWrite() != nil {
			channel.Close()
		}
	})
	if _, err := io.Copy(conn, channel); err != nil || conn.(*net.TCPConn).CloseWrite() != nil {
		conn.Close()
		channel.Close()
	}
}
