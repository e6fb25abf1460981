//go:build linux

package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
)

// A frame is one message of the control channel. These tests frame it themselves and use none
// of the product's types, so that a change to those cannot change both sides at once.
type frame struct {
	From    string         `json:"from"`
	Message map[string]any `json:"message"`
	Data    []byte         `json:"data,omitempty"`
}

func (f frame) op() string { return f.Message["op"].(string) }

// at returns the object at a path of keys and indexes.
func (f frame) at(path ...any) map[string]any {
	var v any = f.Message
	for _, step := range path {
		if i, ok := step.(int); ok {
			v = v.([]any)[i]
		} else {
			v = v.(map[string]any)[step.(string)]
		}
	}
	return v.(map[string]any)
}

func (f frame) writeTo(w io.Writer) error {
	message, err := json.Marshal(f.Message)
	if err == nil {
		lengths := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(message))),
			uint32(len(f.Data)))
		_, err = w.Write(slices.Concat(lengths, message, f.Data))
	}
	return err
}

func readFrame(r io.Reader) (f frame, _ error) {
	var lengths [2]uint32
	if err := binary.Read(r, binary.BigEndian, &lengths); err != nil {
		return f, err
	}
	all := make([]byte, lengths[0]+lengths[1])
	if _, err := io.ReadFull(r, all); err != nil {
		return f, err
	}
	f.Data = all[lengths[0]:]
	return f, json.Unmarshal(all[:lengths[0]], &f.Message)
}

// varying lists the fields whose values depend on the moment or the machine.
var varying = []string{"seq", "claim", "port", "certificate", "url", "limits", "about", "ping_ms", "now"}

// stillSays checks that today's message has every field of a recorded one, with the same value. It may have more.
func stillSays(t *testing.T, where string, was, is any) {
	t.Helper()
	switch was := was.(type) {
	case map[string]any:
		is, _ := is.(map[string]any)
		for key, value := range was {
			if !slices.Contains(varying, key) || reflect.TypeOf(value) != reflect.TypeOf(is[key]) {
				stillSays(t, where+"."+key, value, is[key])
			}
		}
		return
	case []any:
		if is, _ := is.([]any); len(is) == len(was) {
			for i := range was {
				stillSays(t, fmt.Sprint(where, ".", i), was[i], is[i])
			}
			return
		}
	}
	if !reflect.DeepEqual(was, is) {
		t.Errorf("%s was %v, and is now %v", where, was, is)
	}
}

// standIn listens under the host's SSH key, hands each subsystem that is asked for to serve, and returns its address.
func (r *rig) standIn(serve func(subsystem string, stream io.ReadWriteCloser)) string {
	config := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
		return nil, nil
	}}
	config.AddHostKey(must(r.home.Keys().SSHKey())(r.t))
	l := must(net.Listen("tcp", "127.0.0.1:0"))(r.t)
	r.t.Cleanup(func() { l.Close() })
	session := func(asked ssh.NewChannel) {
		channel, requests, err := asked.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			if _ = request.Reply(request.Type == "subsystem", nil); request.Type == "subsystem" {
				go serve(string(request.Payload[4:]), channel)
			}
		}
	}
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			if _, channels, requests, err := ssh.NewServerConn(conn, config); err == nil {
				go ssh.DiscardRequests(requests)
				go func() {
					for asked := range channels {
						go session(asked)
					}
				}()
			}
		}
	}()
	return l.Addr().String()
}

func openSubsystem(client *ssh.Client, name string) (ssh.Channel, error) {
	channel, requests, err := client.OpenChannel("session", nil)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	if ok, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{name})); !ok {
		return nil, fmt.Errorf("no subsystem %s: %w", name, err)
	}
	return channel, nil
}
