package wire

import (
	"io"
	"net"
	"sync"
	"time"
)

// lastBytesTimeout is how long a connection has to take what had arrived when its stream was broken off.
const lastBytesTimeout = 10 * time.Second

// SocketBuffer is how much the kernel holds for a connection that is not read. Left alone, it would hold megabytes.
const SocketBuffer = 128 << 10

// Splice copies between a connection and a stream until both directions have ended, and closes both. The end of one
// direction is passed on, and leaves the other open. It returns the reason that the other side gave for closing.
// The bytes pass through the ReadWriter, which is conn or a wrapper around it.
func Splice(conn *net.TCPConn, through io.ReadWriter, stream *Stream) (reason string) {
	// Unless all has been passed on, closing resets the connection, even if this process is killed.
	// Otherwise half of a download could pass for the whole.
	_ = conn.SetLinger(0)
	defer conn.Close()
	_ = conn.SetWriteBuffer(SocketBuffer)
	go func() {
		<-stream.ended
		_ = conn.SetReadDeadline(time.Now())
		if !isClosed(stream.done) {
			_ = conn.SetWriteDeadline(time.Now().Add(lastBytesTimeout))
		}
	}()
	var sending sync.WaitGroup
	sending.Go(func() {
		if _, err := io.Copy(stream, through); err != nil {
			stream.Close()
		} else {
			stream.CloseWrite()
		}
	})
	if _, err := io.Copy(through, stream); err == nil {
		_ = conn.SetLinger(-1)
		_ = conn.CloseWrite()
	}
	sending.Wait()
	stream.Close()
	return stream.closed.Load().Reason
}
