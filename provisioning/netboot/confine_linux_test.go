package netboot

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/pin/tftp/v3"
)

func TestAListenerCanReachNoKey(t *testing.T) {
	if os.Getenv("CONFINED") == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "CONFINED=yes")
		const want = "file false, Unix socket false, TCP false, signal false, TFTP true\n"
		if said, err := cmd.CombinedOutput(); err != nil || string(said) != want {
			t.Fatalf("%s%v", said, err)
		}
		return
	}
	socket, err := net.ListenPacket("udp4", "127.0.0.1:0") // As in Listen, Go's poller starts first.
	if err == nil {
		err = confine()
	}
	if err != nil {
		t.Fatal(err)
	}
	_, fileErr := os.Open("/dev/null")
	_, unixErr := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	_, tcpErr := net.Listen("tcp4", "127.0.0.1:0")
	signalErr := syscall.Kill(os.Getpid(), 0)
	l := &listener{loaders: loaders{UEFI: []byte("loader")}}
	l.policy.Store(&policy{Tokens: map[string]string{"mac": "token"}})
	go func() { _ = tftp.NewServer(l.sendLoader, nil).Serve(socket) }()
	tftpErr := fetchLoader(socket.LocalAddr())
	fmt.Printf("file %t, Unix socket %t, TCP %t, signal %t, TFTP %t\n",
		fileErr == nil, unixErr == nil, tcpErr == nil, signalErr == nil, tftpErr == nil)
	syscall.Exit(0)
}

func fetchLoader(server net.Addr) error {
	firmware, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_ = firmware.SetDeadline(time.Now().Add(10 * time.Second))
	_, _ = firmware.WriteTo([]byte("\x00\x01token/"+uefiLoader+"\x00octet\x00"), server)
	packet := make([]byte, 600)
	n, _, err := firmware.ReadFrom(packet)
	if string(packet[:n]) != "\x00\x03\x00\x01loader" {
		return fmt.Errorf("the answer is %q: %w", packet[:n], err)
	}
	return nil
}
