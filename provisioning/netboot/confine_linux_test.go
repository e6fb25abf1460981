package netboot

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestAListenerCanReachNoKey(t *testing.T) {
	if os.Getenv("CONFINED") == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "CONFINED=yes")
		const want = "file false, Unix socket false, TCP false, signal false, UDP true\n"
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
	other, udpErr := net.ListenPacket("udp", "127.0.0.1:0")
	if udpErr == nil {
		_, udpErr = other.WriteTo([]byte("x"), socket.LocalAddr())
	}
	fmt.Printf("file %t, Unix socket %t, TCP %t, signal %t, UDP %t\n",
		fileErr == nil, unixErr == nil, tcpErr == nil, signalErr == nil, udpErr == nil)
	syscall.Exit(0)
}
