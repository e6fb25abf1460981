//go:build linux

package delivery

import (
	"os"

	"playpen/internal/protocol/job"
	"playpen/storage"
)

// tailSize is how much of the end of an overlong log is kept, with the mark of the cut.
const tailSize = 1 << 20

// A logFile keeps one stream of a job within job.MaxLogSize. The head goes to the
// file as it comes; what follows waits in memory, where only its end is kept. So
// the file only ever grows, and an offset into it stays good.
type logFile struct {
	file   *os.File
	hasher *storage.Hasher
	wrote  chan<- struct{}

	headRoom  int64
	tail      []byte
	dropped   int64
	truncated bool
}

func newLogFile(path string, wrote chan<- struct{}) (*logFile, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &logFile{file: f, hasher: storage.NewHasher(), wrote: wrote, headRoom: job.MaxLogSize - tailSize}, nil
}

// Write never fails, so that the job goes on. On a full disk the head ends early.
func (l *logFile) Write(p []byte) (int, error) {
	head := p[:min(int64(len(p)), l.headRoom)]
	n := l.store(head)
	l.headRoom -= int64(n)
	if n < len(head) {
		l.headRoom = 0
	}
	l.tail = append(l.tail, p[n:]...)
	if len(l.tail) > 2*tailSize {
		l.keep(tailSize)
	}
	return len(p), nil
}

func (l *logFile) keep(n int) {
	drop := len(l.tail) - n
	l.dropped += int64(drop)
	l.tail = append(l.tail[:0], l.tail[drop:]...)
}

// finish writes the tail. Call it once, when the stream has ended.
func (l *logFile) finish() {
	if l.dropped > 0 || len(l.tail) > tailSize {
		l.keep(tailSize - job.MaxCutMarkSize)
		l.store([]byte(job.CutMark(l.dropped)))
	}
	l.truncated = l.store(l.tail) < len(l.tail) || l.dropped > 0
	l.tail = nil
}

func (l *logFile) store(p []byte) int {
	if len(p) == 0 {
		return 0
	}
	n, _ := l.file.Write(p)
	_, _ = l.hasher.Write(p[:n])
	select {
	case l.wrote <- struct{}{}:
	default:
	}
	return n
}
