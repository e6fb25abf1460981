//go:build linux

package e2e

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/wire"
)

func (s *siege) dial() *ssh.Client { return must(s.login("evil", s.evil.key()))(s.t) }

// sessions opens all that the host allows on a connection, with that subsystem if there is one.
func (s *siege) sessions(client *ssh.Client, subsystem string, most int) (channels []ssh.Channel) {
	for len(channels) < most {
		channel, requests, err := client.OpenChannel("session", nil)
		if err != nil {
			break
		}
		go ssh.DiscardRequests(requests)
		if subsystem != "" {
			if ok, _ := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{subsystem})); !ok {
				break
			}
		}
		channels = append(channels, channel)
	}
	return channels
}

func (s *siege) connect() {
	var open atomic.Int32
	for range 5 * perKey {
		client := s.dial()
		if n := len(s.sessions(client, "", 100)); n == 100 {
			s.t.Fatal("sessions have no limit")
		}
		open.Add(1)
		go func() {
			_ = client.Wait()
			open.Add(-1)
		}()
	}
	eventually(s.t, "the older connections are cut", func() bool { return open.Load() == perKey })
}

// crowd begins a large first message on each connection. It comes from addresses of loopback other than the good
// machine's.
func (s *siege) crowd() {
	hold := func(from byte, port int, begin string) {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, from)}}
		conn := must(dialer.Dial("tcp", fmt.Sprint("127.0.0.1:", port)))(s.t)
		s.t.Cleanup(func() { conn.Close() })
		go func() { _, _ = io.WriteString(conn, begin) }()
	}
	packet := "SSH-2.0-x\r\n\x00\x03\xff\xf0\x04" + noise(0, 250<<10)
	for i := range 1100 {
		hold(byte(2+i%40), s.port, packet)
		hold(2, s.port+1, "\x16\x03\x01\x40\x00\x01\x00\xff\x00"+packet[:16000])
	}
}

// pour writes chunk until that fails.
func pour(w io.Writer, chunk []byte, sent *atomic.Int64) {
	for n, err := w.Write(chunk); err == nil; n, err = w.Write(chunk) {
		sent.Add(int64(n))
	}
}

func (s *siege) floodSessions() {
	var sent atomic.Int64
	chunk := make([]byte, 32<<10)
	for range perKey {
		for _, channel := range s.sessions(s.dial(), "", 100) {
			go pour(channel, chunk, &sent)
		}
	}
	s.settle(&sent)
}

func (s *siege) drip() {
	var sent atomic.Int64
	go pour(s.sessions(s.dial(), "", 1)[0], []byte{0}, &sent)
	if s.settle(&sent); sent.Load() >= 2<<20 {
		s.t.Error("the host took in a whole window of them")
	}
	client := s.dial()
	must(s.sessions(client, "", 1)[0].Stderr().Write([]byte{0}))(s.t)
	eventually(s.t, "a connection that writes to stderr is cut", func() bool {
		_, _, err := client.SendRequest("", true, nil)
		return err != nil
	})
}

// The types of SFTP packet.
const (
	fxpInit, fxpOpen, fxpRead, fxpOpendir = 1, 3, 5, 11
	fxpHandle                             = 102
)

func sftpPacket(kind byte, fields any) []byte {
	return ssh.Marshal(struct{ Packet []byte }{append([]byte{kind}, ssh.Marshal(fields)...)})
}

// ask returns the type of the answer.
func (s *siege) ask(channel ssh.Channel, kind byte, fields any) byte {
	must(channel.Write(sftpPacket(kind, fields)))(s.t)
	var length uint32
	check(s.t, binary.Read(channel, binary.BigEndian, &length))
	return must(io.ReadAll(io.LimitReader(channel, int64(length))))(s.t)[0]
}

type openRequest struct {
	ID           uint32
	Path         string
	Flags, Attrs uint32
}

func (s *siege) eachSFTP(connections, perConnection int, use func(ssh.Channel)) {
	for range connections {
		for _, channel := range s.sessions(s.dial(), "sftp", perConnection) {
			s.ask(channel, fxpInit, struct{ Version uint32 }{3})
			use(channel)
		}
	}
}

func (s *siege) stallReads() {
	var sent atomic.Int64
	var channels []ssh.Channel
	s.eachSFTP(perKey, 100, func(channel ssh.Channel) {
		if s.ask(channel, fxpOpen, openRequest{Path: "/scripts/sample/files/lib/é data.bin", Flags: 1}) != fxpHandle {
			s.t.Fatal("the file did not open")
		}
		channels = append(channels, channel)
	})
	var reads []byte
	for range 1000 {
		reads = append(reads, sftpPacket(fxpRead, struct {
			ID     uint32
			Handle string
			Offset uint64
			Length uint32
		}{Handle: "1", Length: 1 << 20})...)
	}
	for _, channel := range channels {
		go pour(channel, reads, &sent)
	}
	s.settle(&sent)
}

func (s *siege) openHandles() {
	for path, kind := range map[string]byte{"files/many": fxpOpendir, "files/lib/empty": fxpOpen, wire.Joined: fxpOpen} {
		connections := map[byte]int{fxpOpendir: perKey, fxpOpen: 1}[kind] // Only a folder's handle holds much.
		s.eachSFTP(connections, 1, func(channel ssh.Channel) {
			for n := 0; s.ask(channel, kind, openRequest{Path: "/scripts/sample/" + path, Flags: 1}) == fxpHandle; n++ {
				if n > 1000 {
					s.t.Fatalf("the handles of %s have no limit", path)
				}
			}
		})
	}
}
