// Devserver is what the tests of `playpen forward` run inside a workspace. It listens on the sandbox's loopback.
package main

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"

	"golang.org/x/net/websocket"
)

func main() {
	http.Handle("/socket", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	// This has no Content-Length, so only the way that the connection ends shows whether all has come.
	serve("127.0.0.1:8001", func(conn *net.TCPConn) {
		var size int64
		_, _ = fmt.Fscanln(conn, &size)
		_, _ = io.CopyN(conn, rand.NewChaCha8([32]byte{}), size)
	})
	// This answers only once the client has closed its half.
	serve("127.0.0.1:8002", func(conn *net.TCPConn) {
		n, _ := io.Copy(io.Discard, conn)
		fmt.Fprint(conn, n)
	})
	// This closes its own half first, and then still reads.
	serve("127.0.0.1:8003", func(conn *net.TCPConn) {
		fmt.Fprint(conn, "that is all")
		_ = conn.CloseWrite()
		n, _ := io.Copy(io.Discard, conn)
		_ = os.WriteFile("heard", []byte(strconv.FormatInt(n, 10)), 0o644)
	})
	serve("[::1]:8006", func(conn *net.TCPConn) { fmt.Fprint(conn, "six") })
	l := listen("127.0.0.1:8000")
	fmt.Println("listening")
	log.Fatal(http.Serve(l, nil))
}

func listen(address string) net.Listener {
	l, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	return l
}

func serve(address string, answer func(*net.TCPConn)) {
	l := listen(address)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				answer(conn.(*net.TCPConn))
			}()
		}
	}()
}
