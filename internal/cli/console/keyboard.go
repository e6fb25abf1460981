package console

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// quietTime is how long a terminal must have sent nothing before we take it that no answer is on its way.
	quietTime = 100 * time.Millisecond
	// discardTimeout is how long we wait for that.
	discardTimeout = 2 * time.Second
	// maxTypedAhead is how many reads may wait for a shell that does not take them.
	maxTypedAhead = 16 << 10
)

// A Keyboard is a terminal's input in raw mode, in which Ctrl-C is a key like any other. So that a shell which hangs
// cannot trap its user, the keyboard is always read, and typing ~. at the start of a line ends it, as in ssh.
type Keyboard struct {
	// Keys has what is typed. Left is closed once the user has typed ~. or the terminal has gone,
	// or if Keys has filled up.
	Keys <-chan []byte
	Left <-chan struct{}

	fd      int
	before  *term.State
	closing atomic.Bool
	stopped chan struct{}
}

// OpenKeyboard puts a terminal into raw mode until Close.
func OpenKeyboard(terminal *os.File) (_ *Keyboard, err error) {
	keys, left := make(chan []byte, maxTypedAhead), make(chan struct{})
	k := &Keyboard{Keys: keys, Left: left, fd: int(terminal.Fd()), stopped: make(chan struct{})}
	if k.before, err = term.MakeRaw(k.fd); err != nil {
		return nil, err
	}
	go func() {
		defer close(k.stopped)
		k.pass(keys)
		close(keys)
		close(left)
		k.discard()
	}()
	return k, nil
}

func (k *Keyboard) pass(keys chan<- []byte) {
	var watch leaveWatch
	for !k.closing.Load() {
		typed, err := k.read()
		typed, leave := watch.scan(typed)
		if err != nil || leave || len(keys) == cap(keys) {
			return
		}
		if len(typed) > 0 {
			keys <- typed
		}
	}
}

// discard reads until Close has been called, and the terminal has been quiet since.
func (k *Keyboard) discard() {
	for {
		wasClosing := k.closing.Load()
		if typed, err := k.read(); err != nil || wasClosing && len(typed) == 0 {
			return
		}
	}
}

// read returns nothing if the terminal has been quiet for quietTime.
func (k *Keyboard) read() ([]byte, error) {
	for {
		var watched unix.FdSet // On macOS, poll does not work on terminals.
		watched.Set(k.fd)
		timeout := unix.NsecToTimeval(quietTime.Nanoseconds())
		ready, err := unix.Select(k.fd+1, &watched, nil, nil, &timeout)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready == 0 {
			return nil, err
		}
		buf := make([]byte, 1024)
		n, err := unix.Read(k.fd, buf)
		if n <= 0 {
			return nil, errors.Join(os.ErrClosed, err)
		}
		return buf[:n], nil
	}
}

// Close discards the pending input, and puts the terminal's settings back. That input may hold answers to questions
// which the shell had asked the terminal, and the user's own shell would take those as typed.
func (k *Keyboard) Close() {
	k.closing.Store(true)
	select {
	case <-k.stopped:
	case <-time.After(discardTimeout):
	}
	_ = term.Restore(k.fd, k.before)
}

// A leaveWatch looks for ~. at the start of a line.
type leaveWatch struct{ midLine, holdsTilde bool }

// scan returns the keys to pass on. It holds such a ~ back until the next key, and passes ~~ on as one.
func (w *leaveWatch) scan(typed []byte) (keys []byte, leave bool) {
	for _, key := range typed {
		switch {
		case w.holdsTilde && key == '.':
			return keys, true
		case w.holdsTilde && key != '~':
			keys = append(keys, '~')
		case !w.holdsTilde && !w.midLine && key == '~':
			w.holdsTilde = true
			continue
		}
		keys = append(keys, key)
		w.holdsTilde, w.midLine = false, key != '\r' && key != '\n'
	}
	return keys, false
}
