package wire

import "sync"

// MaxRelayed is how many connections the host makes for one machine at a time.
const MaxRelayed = 256

// uploadWindow is the window of a relayed connection towards the host. It is small, so that MaxRelayed connections
// whose servers read nothing hold 32 MiB there.
const uploadWindow = 2

// Connect asks the host to make a connection for the message's run, or else for a live workspace.
type Connect struct {
	// Stream is the ID under which its bytes then travel, in OpRelay messages. The runner chooses it.
	Stream    string `json:"stream"`
	Workspace string `json:"workspace,omitempty"`
	Host      string `json:"host"`
	Port      uint16 `json:"port"`
}

// Connected is the host's answer. If the server cannot be reached, the answer is an error.
type Connected struct {
	// Denied says why the job may not connect there. Notice is for the job's user, about a connection that was made.
	Denied string `json:"denied,omitempty"`
	Notice string `json:"notice,omitempty"`
}

// Relayed holds one side's ends of the connections that go through the host, for one control channel.
// The zero value is ready, and it is safe for concurrent use.
type Relayed struct {
	mu      sync.Mutex
	streams map[string]*Stream
	closed  bool
}

// Open returns a new stream, or nil if that ID is in use or the channel has ended. Call forget once it is closed.
func (r *Relayed) Open(id string, atHost bool, send func(Message)) (_ *Stream, forget func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.streams[id] != nil {
		return nil, nil
	}
	if r.streams == nil {
		r.streams = map[string]*Stream{}
	}
	sending, receiving := uploadWindow, StreamWindow
	if atHost {
		sending, receiving = receiving, sending
	}
	r.streams[id] = newStream(id, sending, receiving, func(m Message) {
		m.Op = OpRelay
		send(m)
	})
	return r.streams[id], func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.streams, id)
	}
}

// Receive gives an OpRelay message to its stream, unless that has ended.
func (r *Relayed) Receive(m Message) {
	r.mu.Lock()
	stream := r.streams[m.Run]
	r.mu.Unlock()
	if stream != nil {
		stream.Receive(m)
	}
}

// Close ends all streams, because their channel has ended.
func (r *Relayed) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, stream := range r.streams {
		stream.end("")
	}
}
