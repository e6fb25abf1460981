package netboot

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"playpen/provisioning/driver"
)

// A station serves the resets that are under way on one LAN, which must share its ports.
// With the last of them it closes, so nothing listens outside a reset.
type station struct {
	lan      lan
	web      *http.Server
	webURL   string
	listener *exec.Cmd
	orders   io.WriteCloser
	// gone is closed once the listener has ended.
	gone chan struct{}

	// boots has a *boot for each token.
	boots sync.Map
}

// stations has those that are open. Its lock is held while one opens, closes or changes its boots.
var stations = struct {
	sync.Mutex
	byLAN map[lan]*station
}{byLAN: map[lan]*station{}}

// offer has b's machine answered on a LAN until withdraw is called. The channel is closed if that stops earlier.
func offer(ctx context.Context, m driver.Machine, on lan, b *boot) (gone <-chan struct{}, withdraw func(), err error) {
	stations.Lock()
	defer stations.Unlock()
	s := stations.byLAN[on]
	if s == nil {
		if s, err = openStation(ctx, m, on); err != nil {
			return nil, nil, err
		}
		stations.byLAN[on] = s
	}
	for _, other := range s.boots.Range {
		if other.(*boot).mac == b.mac {
			return nil, nil, fmt.Errorf("another machine that is being reset has the address %s too; "+
				"correct one of them with `playpen-reimage setup --mac`", b.mac)
		}
	}
	s.boots.Store(b.token, b)
	s.sendPolicy()
	return s.gone, func() {
		stations.Lock()
		defer stations.Unlock()
		s.boots.Delete(b.token)
		if answered := s.sendPolicy(); answered == 0 {
			delete(stations.byLAN, on)
			s.close()
		}
	}, nil
}

func openStation(ctx context.Context, m driver.Machine, on lan) (*station, error) {
	port := m.Config.BootPort()
	webPort, err := net.Listen("tcp4", net.JoinHostPort(on.address.String(), strconv.Itoa(port)))
	if err != nil {
		return nil, fmt.Errorf("cannot serve the rescue system: %w; free port %d, or move it with `playpen init --port N`",
			err, port)
	}
	s := &station{lan: on, webURL: "http://" + webPort.Addr().String(), gone: make(chan struct{})}
	if err := s.startListener(ctx, m.Dir); err != nil {
		webPort.Close()
		return nil, err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{token}/{file}", func(w http.ResponseWriter, r *http.Request) {
		if b, known := s.boots.Load(r.PathValue("token")); known {
			b.(*boot).serve(w, r, r.PathValue("file"))
		} else {
			http.NotFound(w, r)
		}
	})
	s.web = &http.Server{
		Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Hour, MaxHeaderBytes: 4 << 10,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = s.web.Serve(netutil.LimitListener(webPort, 64)) }()
	return s, nil
}

func (s *station) startListener(ctx context.Context, dir string) error {
	ipxe, err := readLoaders()
	if err != nil {
		return err
	}
	sockets, err := openPorts(ctx, dir, s.lan.name)
	if err != nil {
		return err
	}
	defer closeAll(sockets)
	// This path still leads to the running program after an upgrade has replaced its file.
	s.listener = exec.Command("/proc/self/exe", "--"+ListenFlag)
	s.listener.Args[0] = "playpen-serve"
	s.listener.Env, s.listener.ExtraFiles, s.listener.Stderr = []string{}, sockets, os.Stderr
	s.listener.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.orders, err = s.listener.StdinPipe(); err != nil {
		return err
	}
	requests, err := s.listener.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.listener.Start(); err != nil {
		return err
	}
	go s.hear(requests)
	s.send(ipxe)
	return nil
}

// hear passes on the requests that the listener reports, until it ends.
func (s *station) hear(requests io.Reader) {
	defer close(s.gone)
	for lines := bufio.NewScanner(requests); lines.Scan(); {
		var from request
		if json.Unmarshal(lines.Bytes(), &from) != nil {
			return
		}
		for _, b := range s.boots.Range {
			if b := b.(*boot); b.mac == from.MAC {
				b.heardRequest(from)
			}
		}
	}
}

// sendPolicy tells the listener whom to answer, and returns how many machines those are.
func (s *station) sendPolicy() int {
	p := policy{Address: s.lan.address, Web: s.webURL, Tokens: map[string]string{}}
	for _, b := range s.boots.Range {
		p.Tokens[b.(*boot).mac] = b.(*boot).token
	}
	s.send(p)
	return len(p.Tokens)
}

// send ends a listener that does not read. Whoever needs it then finds that it is gone.
func (s *station) send(order any) {
	defer time.AfterFunc(time.Minute, func() { _ = s.listener.Process.Kill() }).Stop()
	_ = json.NewEncoder(s.orders).Encode(order)
}

func (s *station) close() {
	_ = s.web.Close()
	_ = s.listener.Process.Kill()
	_ = s.listener.Wait()
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
