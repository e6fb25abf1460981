package host

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"playpen/internal/protocol/wire"
)

// sendRaw opens a control channel, on which the machine sends input and nothing else.
func sendRaw(h *Host, input string) {
	h.Serve("one", struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(strings.NewReader(input)), io.Discard})
}

func TestBadMessagesCannotFloodTheLog(t *testing.T) {
	frame := func(length int) string { return string(binary.BigEndian.AppendUint64(nil, uint64(length)<<32)) }
	hello := `{"op":"hello","body":{"slots":` + strings.Repeat("9", 10_000) + "}}"
	for name, input := range map[string]string{
		"oversized":     frame(wire.MaxMessageSize + 1),
		"a long number": frame(len(hello)) + hello,
	} {
		synctest.Test(t, func(t *testing.T) {
			h := newHost(t)
			lines, longest := 0, 0
			h.Logf = func(format string, args ...any) {
				lines++
				longest = max(longest, len(fmt.Sprintf(format, args...)))
			}
			for range 2 * linesAtOnce {
				sendRaw(h, input)
			}
			if lines != linesAtOnce || longest > 2*maxAnswer {
				t.Errorf("%s: %d lines were logged, of up to %d bytes", name, lines, longest)
			}
		})
	}
}
