package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/tree"
)

type buffer struct {
	*bytes.Buffer
	io.Closer
}

func TestFrames(t *testing.T) {
	stream := buffer{Buffer: new(bytes.Buffer)}
	conn := NewConn(stream)
	m := New(OpLog, "id", Log{Stream: job.Stderr, Offset: 3})
	m.Data = []byte{0xff}
	const want = "\x00\x00\x00\x36\x00\x00\x00\x01" + `{"op":"log","run":"id","body":{"stream":1,"offset":3}}` + "\xff"
	if err := conn.Send(m); err != nil || stream.String() != want {
		t.Errorf("sent %q, %v", stream, err)
	}
	if got, err := conn.Receive(); err != nil || !reflect.DeepEqual(got, m) {
		t.Errorf("received %+v, %v", got, err)
	}
	for _, lengths := range []string{"\x00\x10\x00\x01\x00\x00\x00\x00", "\x00\x00\x00\x02\xff\xff\xff\xff"} {
		_, err := NewConn(buffer{Buffer: bytes.NewBufferString(lengths)}).Receive()
		if !strings.Contains(err.Error(), "limit") {
			t.Errorf("%q: %v", lengths, err)
		}
	}
}

func TestLargestReportFits(t *testing.T) {
	ref := storage.Ref{Size: math.MaxInt64}
	report := Report{Outcome: job.Ended(job.Lost, strings.Repeat("<", 9999))}
	for range PageLength {
		report.Skipped = append(report.Skipped,
			File{Name: make([]byte, tree.MaxPathBytes), Content: ref, Reason: strings.Repeat("x", 200)})
	}
	for range job.MaxPieces {
		report.Pieces = append(report.Pieces, Piece{Ref: ref, MD5: make([]byte, 16)})
	}
	if err := NewConn(buffer{Buffer: new(bytes.Buffer)}).Send(New(OpReport, job.NewID(), report)); err != nil {
		t.Error(err)
	}
}

func TestToken(t *testing.T) {
	token := Token{Name: "laptop", Addresses: []string{"[::1]:7022"}, HostKey: "SHA256:x", Signer: []byte{1}, Secret: "s"}
	s, _ := token.Encode()
	if got, err := ParseToken(" " + s[:30] + "\r\n" + s[30:]); err != nil || !reflect.DeepEqual(got, token) {
		t.Errorf("%+v, %v", got, err)
	}
	for i := range s {
		if _, err := ParseToken(s[:i]); err == nil {
			t.Errorf("the first %d characters passed", i)
		}
	}
	newer := binary.BigEndian.AppendUint32([]byte{2}, crc32.ChecksumIEEE([]byte{2}))
	_, err := ParseToken(tokenPrefix + base64.RawURLEncoding.EncodeToString(newer))
	if !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer token: %v", err)
	}
}
