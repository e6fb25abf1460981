package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"testing"
)

func FuzzToken(f *testing.F) {
	f.Add([]byte("\x01" + `{"n":"laptop","a":["[::1]:7022"],"h":"SHA256:x","k":"AQ==","s":"secret"}`))
	f.Add([]byte("\x01null"))
	f.Add([]byte(tokenPrefix + "AAAAAA"))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, raw []byte) {
		// Also with a good checksum, so that what it covers is read.
		summed := binary.BigEndian.AppendUint32(bytes.Clone(raw), crc32.ChecksumIEEE(raw))
		for _, s := range []string{string(raw), tokenPrefix + base64.RawURLEncoding.EncodeToString(summed)} {
			token, err := ParseToken(s)
			if err != nil {
				continue
			}
			encoded, _ := token.Encode()
			if again, err := ParseToken(encoded); err != nil || !reflect.DeepEqual(again, token) {
				t.Errorf("%+v reads back as %+v, %v", token, again, err)
			}
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x36\x00\x00\x00\x01" + `{"op":"log","run":"id","body":{"stream":1,"offset":3}}` + "\xff"))
	f.Add([]byte("\x00\x00\x00\x14\x00\x00\x00\x00" + `{"error":{"text":1}}`))
	f.Add([]byte("\xff\xff\xff\xff\x00\x00\x00\x02"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		m, err := NewConn(buffer{Buffer: bytes.NewBuffer(stream)}).Receive()
		if err != nil {
			return
		}
		header := binary.BigEndian.Uint32(stream)
		if len(m.Data) > MaxMessageSize || !bytes.HasPrefix(stream[8+header:], m.Data) {
			t.Errorf("the data is %q", m.Data)
		}
		conn := NewConn(buffer{Buffer: new(bytes.Buffer)})
		if conn.Send(m) != nil { // Escaping can take it past the limit.
			return
		}
		again, err := conn.Receive()
		if err != nil || again.Op != m.Op || again.Seq != m.Seq || again.Run != m.Run || !bytes.Equal(again.Data, m.Data) {
			t.Errorf("%+v reads back as %+v, %v", m, again, err)
		}
	})
}
