package wire

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

// streamPair returns both ends of a stream.
func streamPair() (near, far *Stream) {
	copied := func(m Message) Message {
		m.Data = bytes.Clone(m.Data)
		return m
	}
	near = NewStream("run", func(m Message) { far.Receive(copied(m)) })
	far = NewStream("run", func(m Message) { near.Receive(copied(m)) })
	return near, far
}

func TestStreamCarriesManyWindowsAndEndsEachWayByItself(t *testing.T) {
	near, far := streamPair()
	sent := make([]byte, 5*StreamWindow*MaxChunk+1)
	_, _ = rand.Read(sent)
	for _, ends := range [][2]*Stream{{near, far}, {far, near}} {
		go func() {
			_, _ = ends[0].Write(sent)
			ends[0].CloseWrite()
		}()
		if got, err := io.ReadAll(ends[1]); err != nil || !bytes.Equal(got, sent) || ends[1].Held() != 0 {
			t.Fatalf("%d of %d bytes came: %v", len(got), len(sent), err)
		}
	}
}

func TestWriterWaitsForTheReaderOrTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := streamPair()
		var written int
		var err error
		go func() { written, err = near.Write(make([]byte, 3*StreamWindow*MaxChunk)) }()
		if synctest.Wait(); far.Held() != StreamWindow*MaxChunk || written != 0 {
			t.Fatalf("%d bytes wait for the reader", far.Held())
		}
		far.CloseBecause("enough")
		if synctest.Wait(); written != StreamWindow*MaxChunk || err == nil || err.Error() != "enough" {
			t.Fatalf("the writer wrote %d bytes: %v", written, err)
		}
	})
}

func TestStreamThatIsBrokenOffGivesWhatCameAndThenAnError(t *testing.T) {
	near, far := streamPair()
	_, _ = io.WriteString(near, "half")
	near.Close()
	if got, err := io.ReadAll(far); string(got) != "half" || !errors.As(err, new(*ClosedError)) {
		t.Errorf("read %q: %v", got, err)
	}
	for range 100 {
		if n, err := io.WriteString(far, "late"); n != 0 || err == nil {
			t.Fatal("a closed stream took more")
		}
	}
}

func TestStreamClosesOnAPeerThatBreaksTheRules(t *testing.T) {
	chunk := Message{Data: []byte("x")}
	tooMany := make([]Message, StreamWindow+1)
	for i := range tooMany {
		tooMany[i] = chunk
	}
	for name, messages := range map[string][]Message{
		"more than the window": tooMany,
		"a chunk too large":    {{Data: make([]byte, MaxChunk+1)}},
		"data after the last":  {New(OpStream, "", StreamSignal{Done: true}), chunk},
		"nonsense":             {{Body: []byte("[")}},
		"a bloated signal":     {New(OpStream, "", StreamSignal{Reason: strings.Repeat("x", 5000)})},
	} {
		var told StreamSignal
		s := NewStream("run", func(m Message) { _ = m.Decode(&told) })
		for _, m := range messages {
			s.Receive(m)
		}
		if !told.End || !isClosed(s.Ended()) || s.Held() > StreamWindow {
			t.Errorf("%s: the stream is open, or holds %d bytes", name, s.Held())
		}
	}
}

func TestPeerCannotWidenTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := 0
		s := NewStream("run", func(Message) { sent++ })
		defer s.Close()
		s.Receive(New(OpStream, "run", StreamSignal{Read: 1 << 30}))
		s.Receive(New(OpStream, "run", StreamSignal{Read: -5}))
		go func() { _, _ = s.Write(make([]byte, 2*StreamWindow*MaxChunk)) }()
		if synctest.Wait(); sent != StreamWindow {
			t.Errorf("%d chunks were sent", sent)
		}
	})
}
