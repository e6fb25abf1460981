package web

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"playpen/internal/operator/client"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
)

const (
	// logSize is the most that is shown of one log: a quarter from its start, and the rest from its end.
	logSize = 64 << 10
	// keptLogs is how many runs' logs are remembered, so that a page which updates itself reads each byte once.
	keptLogs = 64
	// followTimeout is how long playpen-serve has to send what there is of a live log.
	followTimeout = 10 * time.Second
)

// A shownLog is the start and the end of one of a run's logs.
type shownLog struct {
	Stream     string
	Start, End []span
	Size       int64
	// LeftOut is how many bytes lie between the two.
	LeftOut int64
}

// A logCache keeps the ends of the logs that were read last.
// The zero value is empty, and it is safe for concurrent use.
type logCache struct {
	mu     sync.Mutex
	recent []*cachedLogs // The newest last.
}

type cachedLogs struct {
	mu       sync.Mutex
	follower *client.Follower
	ends     [len(job.Streams)]logEnds
}

func (lc *logCache) get(c *client.Client, id string) *cachedLogs {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	i := slices.IndexFunc(lc.recent, func(l *cachedLogs) bool { return l.follower.ID == id })
	logs := &cachedLogs{follower: c.Follow(id)}
	logs.follower.Logs = [...]io.Writer{&logs.ends[job.Stdout], &logs.ends[job.Stderr]}
	if i >= 0 {
		logs = lc.recent[i]
		lc.recent = slices.Delete(lc.recent, i, i+1)
	} else if len(lc.recent) == keptLogs {
		lc.recent = slices.Delete(lc.recent, 0, 1)
	}
	lc.recent = append(lc.recent, logs)
	return logs
}

func (lc *logCache) drop(logs *cachedLogs) {
	lc.mu.Lock()
	defer lc.mu.Unlock()
	lc.recent = slices.DeleteFunc(lc.recent, func(l *cachedLogs) bool { return l == logs })
}

// read returns at most size bytes of each of a run's logs that is not empty, and why the run is not moving.
func (lc *logCache) read(
	ctx context.Context, c *client.Client, run job.Run, size int, serverIsDown bool,
) (shown []shownLog, note string, err error) {
	logs := lc.get(c, run.ID)
	logs.mu.Lock()
	defer logs.mu.Unlock()
	switch {
	case run.State.Final():
		err = logs.follower.Rest(ctx, run)
	case serverIsDown:
		err = socket.ErrDown
	default:
		limited, cancel := context.WithTimeout(ctx, followTimeout)
		defer cancel()
		_, err = logs.follower.SoFar(limited)
	}
	switch {
	case errors.Is(err, socket.ErrDown):
		note, err = "its output can be shown once playpen-serve is back", nil
	case errors.As(err, new(*client.LogChangedError)):
		lc.drop(logs)
		return lc.read(ctx, c, run, size, serverIsDown)
	case err != nil:
		lc.drop(logs)
	case !run.State.Final():
		note = logs.follower.HoldUp()
	}
	for _, stream := range job.Streams {
		if logs.ends[stream].size > 0 {
			shown = append(shown, logs.ends[stream].show(stream, size))
		}
	}
	return shown, note, err
}

// logEnds is a writer that keeps the first and the last logSize bytes.
type logEnds struct {
	first, last []byte
	size        int64
}

func (e *logEnds) Write(p []byte) (int, error) {
	e.size += int64(len(p))
	e.first = append(e.first, p[:min(len(p), logSize-len(e.first))]...)
	newest := p[max(0, len(p)-logSize):]
	kept := e.last[max(0, len(e.last)+len(newest)-logSize):]
	e.last = append(append(e.last[:0], kept...), newest...)
	return len(p), nil
}

func (e *logEnds) show(stream job.Stream, size int) shownLog {
	shown := shownLog{Stream: stream.String(), Size: e.size}
	if e.size <= int64(size) {
		shown.Start = colour(string(e.first))
		return shown
	}
	start, end := e.first[:size/4], e.last[len(e.last)-size*3/4:]
	shown.Start, shown.End, shown.LeftOut = colour(string(start)), colour(string(end)), e.size-int64(len(start)+len(end))
	return shown
}
