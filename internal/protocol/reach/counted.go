package reach

import (
	"net"

	"playpen/internal/protocol/job"
)

// A CountedConn is a connection to a server whose bytes are added to a job.Traffic.
type CountedConn struct {
	net.Conn
	target  string
	traffic *job.Traffic
}

// Counted returns conn, which leads to t, with its bytes counted.
func Counted(conn net.Conn, t Target, traffic *job.Traffic) *CountedConn {
	return &CountedConn{conn, t.String(), traffic}
}

func (c *CountedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.traffic.Add(job.Connection{Target: c.target, Received: int64(n)})
	return n, err
}

// Write counts first, since the server may answer and the job end before it returns.
func (c *CountedConn) Write(p []byte) (int, error) {
	c.traffic.Add(job.Connection{Target: c.target, Sent: int64(len(p))})
	return c.Conn.Write(p)
}

// CloseWrite tells the server that all has been sent.
func (c *CountedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
