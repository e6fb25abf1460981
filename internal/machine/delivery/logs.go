//go:build linux

package delivery

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
)

// Logs copies a job's stdout and stderr from pipes to files, from which a Delivery sends them.
type Logs struct {
	// Pipes has the job's end of each stream.
	Pipes [len(job.Streams)]*os.File

	readers [len(job.Streams)]*os.File
	files   [len(job.Streams)]*logFile
	// reading counts the logs that are not yet whole, and closed is closed when there is none.
	reading sync.WaitGroup
	closed  chan struct{}
	// wrote gets a value when a file has grown.
	wrote chan struct{}
}

// Echoes are writers that get a copy of each stream as it comes. They may be nil, and must never fail.
type Echoes [len(job.Streams)]io.Writer

// OpenLogs makes the log files in dir, and starts to fill them.
func OpenLogs(dir string, echoes Echoes) (*Logs, error) {
	l := &Logs{wrote: make(chan struct{}, 1), closed: make(chan struct{})}
	for _, stream := range job.Streams {
		if err := l.open(stream, dir, echoes[stream]); err != nil {
			l.Close()
			return nil, err
		}
	}
	go func() {
		l.reading.Wait()
		close(l.closed)
	}()
	return l, nil
}

func (l *Logs) open(stream job.Stream, dir string, echo io.Writer) error {
	file, err := newLogFile(filepath.Join(dir, stream.String()), l.wrote)
	if err != nil {
		return err
	}
	l.files[stream] = file
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	l.readers[stream], l.Pipes[stream] = r, w
	l.reading.Add(1)
	go func() {
		defer r.Close()
		var to io.Writer = file
		if echo != nil {
			to = io.MultiWriter(file, echo)
		}
		_, err := io.Copy(to, r)
		outlived := errors.Is(err, os.ErrDeadlineExceeded) && r.SetReadDeadline(time.Time{}) == nil
		if outlived {
			_, _ = io.CopyN(to, r, unread(r))
		}
		file.finish()
		l.reading.Done()
		if outlived {
			discard(r)
		}
	}()
	return w.Chown(sandbox.Owner()) // Otherwise the job could not open /dev/stdout.
}

// unread returns how many bytes wait in a pipe.
func unread(pipe *os.File) (n int64) {
	raw, _ := pipe.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		waiting, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
		n = int64(waiting)
	})
	return n
}

// discard reads a pipe to its end, so that a process which has outlived its command is neither blocked nor killed by
// writing to it. The pause keeps one that writes without end from using up our processor.
func discard(pipe *os.File) {
	for buf := make([]byte, 32<<10); ; time.Sleep(time.Millisecond) {
		_, err := pipe.Read(buf)
		if errors.Is(err, os.ErrDeadlineExceeded) { // Finish may be called again.
			err = pipe.SetReadDeadline(time.Time{})
		}
		if err != nil {
			return
		}
	}
}

// Finish closes Pipes, and ends the logs once wait has returned. That is given a channel which is closed when no
// process has a pipe open any more. Finish reports whether a log was truncated.
func (l *Logs) Finish(wait func(closed <-chan struct{})) (truncated bool) {
	for _, w := range l.Pipes {
		w.Close()
	}
	wait(l.closed)
	for _, r := range l.readers {
		_ = r.SetReadDeadline(time.Now())
	}
	l.reading.Wait()
	return slices.ContainsFunc(l.files[:], func(f *logFile) bool { return f != nil && f.truncated })
}

// Close releases the pipes and the files. It does nothing to nil.
func (l *Logs) Close() {
	if l == nil {
		return
	}
	l.Finish(func(<-chan struct{}) {})
	for _, f := range l.files {
		if f != nil {
			f.file.Close()
		}
	}
}
