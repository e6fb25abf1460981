//go:build linux

package live

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
)

// interpreterSource is the program that keeps a workspace's variables. Its first lines describe how it is spoken to.
//
//go:embed interpreter.py
var interpreterSource string

// The interpreter has the same limits on a cell's images, and counts those that it leaves out.
const (
	maxImages     = 1000
	maxImagesSize = 32 << 20
)

// maxAnswerSize caps all that the interpreter says of one cell. It keeps to less by itself, but the cell may be
// hostile.
const maxAnswerSize = maxImagesSize * 3 / 2

// interruptSignal has the interpreter act as on SIGINT, which it may not get: os.system ignores that while it waits.
const interruptSignal = unix.Signal(40)

// An interpreter is the runner's handle on a workspace's Python process.
type interpreter struct {
	box      *sandbox.Sandbox
	process  *sandbox.Process
	requests *net.UnixConn
	// used says that it has begun a cell, and so has something to lose.
	used atomic.Bool
}

// A cell is code for an interpreter, and what has come of it.
type cell struct {
	tag                  sandbox.Tag
	code, stdout, stderr *os.File
	// script is the file of a cell that is to begin and end as a script would. It is empty for any other.
	script string

	// began is closed once the code may have had effects.
	began   chan struct{}
	status  int
	value   *[]byte
	images  [][]byte
	leftOut int
}

func newCell(code, stdout, stderr *os.File) *cell {
	return &cell{tag: sandbox.NewTag(), code: code, stdout: stdout, stderr: stderr, began: make(chan struct{})}
}

func (c *cell) hasBegun() bool { return isClosed(c.began) }

// wasRead reports whether an interpreter has taken any of the code. Its descriptor shares our place in the file.
func (c *cell) wasRead() bool {
	place, _ := c.code.Seek(0, io.SeekCurrent)
	return place > 0
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// An answer is one line of what the interpreter says of a cell. The last has a Status.
type answer struct {
	Image   []byte
	Status  *int
	Value   *string
	LeftOut int `json:"left_out"`
}

// startInterpreter starts the Python that command names, with the program as its stdin.
func startInterpreter(box *sandbox.Sandbox, command sandbox.Command) (*interpreter, error) {
	fd, err := unix.MemfdCreate("interpreter.py", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	source := os.NewFile(uintptr(fd), "interpreter.py")
	defer source.Close()
	if _, err := source.WriteAt([]byte(interpreterSource), 0); err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "interpreter"), os.NewFile(uintptr(pair[1]), "runner")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	// With -u, neither Python nor C holds output back, so it stays in order with that of child processes.
	command.Args = append(command.Args, "-u", "-")
	command.Timeout, command.Stdin, command.Extra = 0, source, theirs
	process, err := box.Start(command)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &interpreter{box: box, process: process, requests: conn.(*net.UnixConn)}, nil
}

// evaluate has the interpreter run c, and reports whether it answered to the end.
func (i *interpreter) evaluate(c *cell) (whole bool) {
	answers, theirs, err := os.Pipe()
	if err != nil {
		return false
	}
	defer answers.Close()
	err = i.send(c, theirs)
	theirs.Close()
	if err != nil {
		return false
	}
	over := make(chan struct{})
	defer close(over)
	go func() { // A process that the cell has started may keep the pipe open after the interpreter has died.
		select {
		case <-i.process.Done():
		case <-i.box.Done():
		case <-over:
		}
		_ = answers.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	}()
	whole = i.readAnswers(c, answers)
	if !whole && c.wasRead() { // The deadline may have passed before we got to the first answer.
		i.noteBegun(c)
	}
	return whole
}

func (i *interpreter) noteBegun(c *cell) {
	if !c.hasBegun() {
		i.used.Store(true)
		close(c.began)
	}
}

// readAnswers takes in what the interpreter says of c, and reports whether that came to its end.
func (i *interpreter) readAnswers(c *cell, answers io.Reader) (whole bool) {
	for lines := json.NewDecoder(io.LimitReader(answers, maxAnswerSize)); len(c.images) <= maxImages; {
		var a answer
		if lines.Decode(&a) != nil {
			break
		}
		i.noteBegun(c)
		if a.Image != nil {
			c.images = append(c.images, a.Image)
		}
		if a.Value != nil {
			c.value = new([]byte((*a.Value)[:min(len(*a.Value), job.MaxValueSize)]))
		}
		if a.Status != nil {
			c.status, c.leftOut = *a.Status&0xff, a.LeftOut
			return true
		}
	}
	return false
}

func (i *interpreter) send(c *cell, answers *os.File) error {
	empty, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer empty.Close()
	files := unix.UnixRights(int(cmp.Or(c.code, empty).Fd()), int(c.stdout.Fd()), int(c.stderr.Fd()), int(answers.Fd()))
	_ = i.requests.SetWriteDeadline(time.Now().Add(interruptGrace))
	_, _, err = i.requests.WriteMsgUnix(fmt.Appendf(nil, "%d %s", c.tag, c.script), files, nil)
	return err
}

func (i *interpreter) interrupt() { i.box.Signal(i.process, interruptSignal) }

func (i *interpreter) hasEnded() bool { return isClosed(i.process.Done()) }

// kill returns how the interpreter ended. What its cells have started lives on.
func (i *interpreter) kill() sandbox.Exit {
	defer i.close()
	i.box.Signal(i.process, unix.SIGKILL)
	select {
	case <-i.process.Done():
		return i.process.Exit()
	case <-i.box.Done():
	case <-time.After(interruptGrace):
	}
	return sandbox.Exit{Status: job.ExitKilled}
}

func (i *interpreter) close() { i.requests.Close() }
