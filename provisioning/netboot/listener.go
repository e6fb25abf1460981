package netboot

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pin/tftp/v3"
)

// The hidden flags with which playpen-serve is started to do a part of this driver's work.
const (
	// ListenFlag calls for Listen.
	ListenFlag = "netboot-listen"
	// BindFlag calls for Bind.
	BindFlag = "netboot-bind"
)

// listenerPorts are those of the sockets that a listener inherits, from descriptor 3 on.
var listenerPorts = []int{dhcpPort, tftpPort, proxyPort}

// A listener answers DHCP and TFTP, and so reads whatever anyone on the LAN sends.
type listener struct {
	loaders loaders
	policy  atomic.Pointer[policy]

	mu       sync.Mutex
	requests *json.Encoder
}

// Listen is the whole work of a listener's process, which first gives up the right to do anything else.
// From in it reads the loaders and then each new policy, until that ends. To out it writes each request.
func Listen(in io.Reader, out io.Writer) error {
	sockets := map[int]net.PacketConn{}
	for i, port := range listenerPorts {
		socket, err := net.FilePacketConn(os.NewFile(uintptr(3+i), "socket"))
		if err != nil {
			return err
		}
		sockets[port] = socket
	}
	if err := confine(); err != nil {
		return err
	}
	l, orders := &listener{requests: json.NewEncoder(out)}, json.NewDecoder(in)
	if err := orders.Decode(&l.loaders); err != nil {
		return err
	}
	l.policy.Store(&policy{})
	go l.serveDHCP(sockets[dhcpPort], dhcpPort)
	go l.serveDHCP(sockets[proxyPort], proxyPort)
	go func() { _ = tftp.NewServer(l.sendLoader, nil).Serve(sockets[tftpPort]) }()
	for {
		var p policy
		if err := orders.Decode(&p); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		l.policy.Store(&p)
	}
}

func (l *listener) serveDHCP(socket net.PacketConn, port int) {
	packet := make([]byte, 1500)
	for {
		n, sender, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		reply, from := l.policy.Load().answer(packet[:n], port)
		if from.MAC != "" {
			l.mu.Lock()
			_ = l.requests.Encode(from)
			l.mu.Unlock()
		}
		if port == dhcpPort { // The sender has no address yet.
			sender = &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpClientPort}
		}
		if reply != nil {
			_, _ = socket.WriteTo(reply, sender) // Firmware asks again.
		}
	}
}

// sendLoader sends iPXE to whoever knows the token of a machine that is being reset.
func (l *listener) sendLoader(name string, to io.ReaderFrom) error {
	loader := map[string][]byte{biosLoader: l.loaders.BIOS, uefiLoader: l.loaders.UEFI}[path.Base(name)]
	tokens := slices.Collect(maps.Values(l.policy.Load().Tokens))
	if loader == nil || !slices.Contains(tokens, path.Dir(name)) {
		return fs.ErrNotExist
	}
	_, err := to.ReadFrom(bytes.NewReader(loader))
	return err
}
