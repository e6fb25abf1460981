package control

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/wire"
)

// sendRaw opens a control channel, on which the machine sends input and nothing else.
func sendRaw(srv *Server, input string) {
	srv.Serve("one", struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(strings.NewReader(input)), io.Discard}, nil)
}

func TestBadMessagesCannotFloodTheLog(t *testing.T) {
	frame := func(length int) string { return string(binary.BigEndian.AppendUint64(nil, uint64(length)<<32)) }
	hello := `{"op":"hello","body":{"slots":` + strings.Repeat("9", 10_000) + "}}"
	for name, input := range map[string]string{
		"oversized":     frame(wire.MaxMessageSize + 1),
		"a long number": frame(len(hello)) + hello,
	} {
		synctest.Test(t, func(t *testing.T) {
			srv := &Server{LostAfter: time.Minute}
			lines, longest := 0, 0
			srv.Logf = func(format string, args ...any) {
				lines++
				longest = max(longest, len(fmt.Sprintf(format, args...)))
			}
			for range 2 * logBurst {
				sendRaw(srv, input)
			}
			if lines != logBurst || longest > 2*maxText {
				t.Errorf("%s: %d lines were logged, of up to %d bytes", name, lines, longest)
			}
		})
	}
}
