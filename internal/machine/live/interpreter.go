//go:build linux

package live

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
)

// interpreterSource is the program that keeps a workspace's variables. Its first lines describe how it is spoken to.
//
//go:embed interpreter.py
var interpreterSource string

// maxAnswerSize caps all that the interpreter says of one cell. It keeps to less by itself, but the cell may be
// hostile.
const maxAnswerSize = 48 << 20

// interruptSignal has the interpreter act as on SIGINT, which it may not get: os.system ignores that while it waits.
const interruptSignal = unix.Signal(40)

// An interpreter is the runner's handle on a workspace's Python process.
type interpreter struct {
	box      *sandbox.Sandbox
	process  *sandbox.Process
	requests *net.UnixConn
}

// A cell is code for an interpreter, and what has come of it.
type cell struct {
	tag                  sandbox.Tag
	code, stdout, stderr *os.File

	// began says that the code may have had effects.
	began  bool
	status int
	value  *[]byte
	images [][]byte
}

// An answer is one line of what the interpreter says of a cell. The last has a Status.
type answer struct {
	Image  []byte
	Status *int
	Value  *string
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
	command.Args, command.Stdin, command.Extra = append(command.Args, "-"), source, theirs
	process, err := box.Start(command)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &interpreter{box, process, conn.(*net.UnixConn)}, nil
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
	for lines := json.NewDecoder(io.LimitReader(answers, maxAnswerSize)); len(c.images) <= job.MaxOutputs; {
		var a answer
		if lines.Decode(&a) != nil {
			break
		}
		c.began = true
		if a.Image != nil {
			c.images = append(c.images, a.Image)
		}
		if a.Value != nil {
			c.value = new([]byte((*a.Value)[:min(len(*a.Value), job.MaxValueSize)]))
		}
		if a.Status != nil {
			c.status = *a.Status & 0xff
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
	_, _, err = i.requests.WriteMsgUnix(strconv.AppendUint(nil, uint64(c.tag), 10), files, nil)
	return err
}

func (i *interpreter) interrupt() { i.box.Signal(i.process, interruptSignal) }

func (i *interpreter) hasEnded() bool {
	select {
	case <-i.process.Done():
		return true
	default:
		return false
	}
}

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
