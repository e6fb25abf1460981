//go:build linux

package delivery

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
)

// Logs copies a job's stdout and stderr from pipes to files, from which a Delivery sends them.
type Logs struct {
	// Pipes has the job's end of each stream.
	Pipes [len(job.Streams)]*os.File

	readers [len(job.Streams)]*os.File
	files   [len(job.Streams)]*logFile
	reading sync.WaitGroup
	// wrote gets a value when a file has grown.
	wrote chan struct{}
}

// Echoes are writers that get a copy of each stream as it comes. They may be nil, and must never fail.
type Echoes [len(job.Streams)]io.Writer

// OpenLogs makes the log files in dir, and starts to fill them.
func OpenLogs(dir string, echoes Echoes) (*Logs, error) {
	l := &Logs{wrote: make(chan struct{}, 1)}
	for _, stream := range job.Streams {
		if err := l.open(stream, dir, echoes[stream]); err != nil {
			l.Close()
			return nil, err
		}
	}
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
	l.reading.Go(func() {
		defer r.Close()
		var from io.Reader = r
		if echo != nil {
			from = io.TeeReader(r, echo)
		}
		_, _ = io.Copy(file, from)
		file.finish()
	})
	return w.Chown(sandbox.Owner()) // Otherwise the job could not open /dev/stdout.
}

// Finish closes Pipes, waits until the logs are whole, and reports whether one was truncated.
// Something that an unconfined job has started elsewhere may hold a pipe open, so there the wait is bounded.
func (l *Logs) Finish(unconfined bool) (truncated bool) {
	for stream, w := range l.Pipes {
		w.Close()
		if unconfined {
			_ = l.readers[stream].SetReadDeadline(time.Now().Add(5 * time.Second))
		}
	}
	l.reading.Wait()
	return slices.ContainsFunc(l.files[:], func(f *logFile) bool { return f != nil && f.truncated })
}

// Close releases the pipes and the files. It does nothing to nil.
func (l *Logs) Close() {
	if l == nil {
		return
	}
	l.Finish(false)
	for _, f := range l.files {
		if f != nil {
			f.file.Close()
		}
	}
}
