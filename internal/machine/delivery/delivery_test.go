//go:build linux

package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A host records what it is sent. Its bucket refuses the first upload of the content in flaky.
type host struct {
	flaky string

	mu           sync.Mutex
	log, trouble string
	report       wire.Report
	stored       []string
	finished     bool
}

func (h *host) Done() <-chan struct{} { return nil }
func (h *host) IsCut() bool           { return false }

func (h *host) Send(m wire.Message) error {
	h.log += string(m.Data)
	return nil
}

func (h *host) Call(_ context.Context, m wire.Message, reply any) (err error) {
	switch m.Op {
	case wire.OpAttach:
		var start wire.Start
		err = m.Decode(&start)
		h.trouble = start.Trouble
		reply.(*wire.Resume).Offsets[job.Stdout] = int64(len(h.log))
	case wire.OpDeclare:
		err = m.Decode(&h.report.Page)
	case wire.OpReport:
		err = m.Decode(&h.report)
		reply.(*wire.Grants).Grants = make([]wire.Grant, len(h.report.Pieces))
	case wire.OpFinish:
		h.finished = true
	}
	return err
}

func (h *host) Put(_ context.Context, _ wire.Grant, _ int64, body io.Reader) error {
	data, err := io.ReadAll(body)
	h.mu.Lock()
	defer h.mu.Unlock()
	if string(data) == h.flaky {
		h.flaky = ""
		return errors.New("the bucket is busy")
	}
	h.stored = append(h.stored, string(data))
	return err
}

func TestDeliveryResumesAndSendsNothingTwice(t *testing.T) {
	var echoed strings.Builder
	logs, err := OpenLogs(t.TempDir(), Echoes{&echoed})
	check(t, err)
	defer logs.Close()
	fmt.Fprint(logs.Pipes[job.Stdout], "printed")
	logs.Finish(func(closed <-chan struct{}) { <-closed })
	ended := make(chan struct{})
	close(ended)
	found := &workdir.Outputs{Dir: t.TempDir()}
	for i, content := range []string{"one", "two", "one"} {
		check(t, os.WriteFile(filepath.Join(found.Dir, fmt.Sprint(i)), []byte(content), 0o600))
		found.Files = append(found.Files, wire.File{Name: fmt.Append(nil, i), Content: storage.Ref{Size: 3}})
	}
	found.Files = append(found.Files, wire.File{Name: []byte("unreadable")})
	h := &host{flaky: "two"}
	d := Delivery{
		Logs: logs, Ended: ended, Ending: &Ending{Outcome: job.Exited(3, "")}, Logf: t.Logf,
		Collect:   func(int64) *workdir.Outputs { return found },
		Reconnect: func() (Host, error) { return h, nil },
	}
	check(t, d.Deliver(t.Context(), h, wire.Resume{}))
	if !h.finished || h.trouble != "the bucket is busy" || !slices.Equal(h.stored, []string{"one", "two"}) {
		t.Errorf("finished %t, trouble %q, stored %q", h.finished, h.trouble, h.stored)
	}
	if h.log != "printed" || echoed.String() != h.log || h.report.Logs[job.Stdout] != storage.RefOf([]byte(h.log)) {
		t.Errorf("the log is %q, echoed as %q and reported as %v", h.log, echoed.String(), h.report.Logs)
	}
	if r := h.report; r.Outcome.ExitCode != 3 || len(r.Outputs) != 3 || len(r.Skipped) != 1 {
		t.Errorf("the report is %+v", r)
	}
}

func TestOverlongLogKeepsItsHeadAndTail(t *testing.T) {
	log, err := newLogFile(filepath.Join(t.TempDir(), "log"), nil)
	check(t, err)
	defer log.file.Close()
	log.headRoom = 4
	fmt.Fprint(log, "head", strings.Repeat("x", 3*tailSize), "tail")
	log.finish()
	data, err := os.ReadFile(log.file.Name())
	check(t, err)
	head := "head" + job.CutMark(log.dropped)
	kept := int64(len(data) - len(head))
	if !log.truncated || !bytes.HasPrefix(data, []byte(head)) || !bytes.HasSuffix(data, []byte("xtail")) {
		t.Errorf("the log starts with %.80q", data)
	}
	if len(data) > 4+tailSize || kept+log.dropped != 3*tailSize+4 {
		t.Errorf("%d bytes were kept and %d dropped", kept, log.dropped)
	}
}
