//go:build linux

package sandbox

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// sendFile passes one descriptor over a Unix socket.
func sendFile(socket, fd int) error {
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL)
}

// receiveFiles returns the next count descriptors that sendFile has passed, or fewer if the socket ends.
func receiveFiles(socket, count int) (files []*os.File) {
	oob := make([]byte, unix.CmsgSpace(4))
	for len(files) < count {
		_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), oob, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		messages, _ := unix.ParseSocketControlMessage(oob[:max(n, 0)])
		if len(messages) == 0 {
			break
		}
		fds, _ := unix.ParseUnixRights(&messages[0])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
