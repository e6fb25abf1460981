// Package pvetest is a double of Proxmox VE's API for tests: one guest, behind
// real HTTPS on loopback, with the real server's awkward replies.
package pvetest

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// State is the guest, the token's rights and the knobs.
type State struct {
	VMID       int
	Name, Node string
	Container  bool
	Template   bool
	Running    bool
	Lock       string
	Snapshots  []Snapshot // oldest first
	// Config is settings beyond the usual ones, a "key: value" on each line as in the guest's file.
	Config string

	Privileges []string // on the guest
	OtherPaths []string // where the token has those privileges too

	ZFS            bool          // only the newest snapshot can be rolled back to
	HA             bool          // a start only files a request
	HAPolls        int           // reads of the status before such a request is acted on; negative for never
	TaskPolls      int           // reads for which a task is still running, at least; negative for ever
	TaskWarnings   int           // a task that succeeds ends with "WARNINGS: N"
	LockTimeouts   int           // the next tasks time out on the lock file
	VolumeError    string        // a rollback fails so, and leaves the guest locked
	StartError     string        // a start fails so
	DiesAtStart    bool          // a start succeeds, but the guest does not run
	OldVersion     bool          // errors have no "message"
	QuotedNumbers  bool          // the VMID is sent as a string
	RejectionDelay time.Duration // before a 401; three seconds on a real server
}

// A Snapshot is one of the guest's.
type Snapshot struct {
	Name       string
	RAM        bool
	Incomplete bool
	Config     string // as in State
}

// Hooks let a test put something real behind the guest. Any may be nil. An
// error fails the task with its text. Rollback, Snapshot, Start and Stop run one
// at a time in the background, while their task reads as running. All may call
// the Server's methods.
type Hooks struct {
	// Rollback comes after Stop if the guest was running, and before Start if the snapshot has RAM.
	Rollback, Snapshot func(name string) error
	Start, Stop        func() error
	// Request sees each request first. A Fault that it returns is the reply.
	Request func(*http.Request) *Fault
}

// A Server is safe for concurrent use.
type Server struct {
	URL         string // https://127.0.0.1:PORT
	Fingerprint string // as Proxmox shows it
	CAPEM       []byte
	Token       string // USER@REALM!ID=SECRET
	// TokenFile and CAFile hold Token and CAPEM.
	TokenFile, CAFile string

	hooks   Hooks
	workers sync.WaitGroup
	working sync.Mutex // held by the task at work

	mu        sync.Mutex // guards what follows
	state     State
	tasks     map[string]*task
	begun     []string
	haPending bool
}

const tokenID = "playpen@pve!reset"

// New starts a server, and stops it when the test ends. It has the running VM
// 100, "sandbox", on node "pve1", with the snapshot "golden", and a token with
// the three privileges that a reset needs.
func New(t testing.TB, hooks Hooks) *Server {
	t.Helper()
	dir := t.TempDir()
	s := &Server{
		Token:     tokenID + "=6f1c0d52-93be-4a77-8c1e-5b2d7e90a4f3",
		TokenFile: filepath.Join(dir, "token"),
		CAFile:    filepath.Join(dir, "pve-root-ca.pem"),
		hooks:     hooks,
		tasks:     map[string]*task{},
		state: State{
			VMID: 100, Name: "sandbox", Node: "pve1", Running: true,
			Snapshots:  []Snapshot{{Name: "golden"}},
			Privileges: []string{"VM.Audit", "VM.PowerMgmt", "VM.Snapshot.Rollback"},
		},
	}
	leaf := s.certify(t)
	for path, data := range map[string][]byte{s.TokenFile: []byte(s.Token + "\n"), s.CAFile: s.CAPEM} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{leaf}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // clients that refuse the certificate
	server.StartTLS()
	s.URL = server.URL
	t.Cleanup(func() {
		server.Close()
		s.workers.Wait()
	})
	return s
}

// Set changes the state. The function must not call the Server.
func (s *Server) Set(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

// State returns a copy of the state.
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.state
	g.Snapshots = slices.Clone(g.Snapshots)
	g.Privileges = slices.Clone(g.Privileges)
	g.OtherPaths = slices.Clone(g.OtherPaths)
	return g
}

// Tasks returns the type of each task begun so far, such as "qmrollback".
func (s *Server) Tasks() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.begun)
}

// pick returns the word that fits the kind of guest.
func (g State) pick(vm, container string) string {
	if g.Container {
		return container
	}
	return vm
}
