package gateway

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"playpen/internal/wire"
	"playpen/storage"
)

// maxHandles is how many files and folders one connection may have open.
const maxHandles = 128

var errTooManyHandles = errors.New("too many open files; close some")

func (p *peer) serveSFTP(channel ssh.Channel) {
	h := handlers{p}
	server := sftp.NewRequestServer(keepOpen{channel}, sftp.Handlers{FileGet: h, FilePut: h, FileCmd: h, FileList: h},
		sftp.WithRSAllocator(), sftp.WithRSMaxTxPacket(wire.PacketSize))
	_ = server.Serve()
}

// keepOpen leaves closing to the session, which has an exit status to send first.
type keepOpen struct{ io.ReadWriter }

func (keepOpen) Close() error { return nil }

// handlers answer SFTP requests from a peer's view. No method can change anything.
type handlers struct{ *peer }

func (handlers) Filewrite(*sftp.Request) (io.WriterAt, error) {
	return nil, sftp.ErrSSHFxPermissionDenied
}
func (handlers) Filecmd(*sftp.Request) error { return sftp.ErrSSHFxPermissionDenied }

func (h handlers) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	n, err := h.follow(r.Filepath)
	if err != nil {
		return nil, h.public(err)
	}
	if !n.mode.IsRegular() {
		return nil, errors.New("not a file")
	}
	if n.joined != nil {
		return n.joined, nil
	}
	if n.content.Size == 0 && n.content == storage.RefOf(nil) {
		return io.NewSectionReader(nil, 0, 0), nil // Empty content need not be stored.
	}
	if !h.takeHandle() {
		return nil, errTooManyHandles
	}
	f, err := h.gateway.Share.Blobs().Open(n.content)
	if err != nil {
		h.handles.Add(-1)
		return nil, h.public(err)
	}
	return openFile{f, h.peer}, nil
}

func (h handlers) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	n, err := h.follow(r.Filepath)
	switch {
	case err != nil:
		return nil, h.public(err)
	case r.Method != "List":
		return listing{n}, nil
	case !n.IsDir():
		return nil, errors.New("not a folder")
	}
	children, err := n.children()
	if err != nil {
		return nil, h.public(err)
	}
	if !h.takeHandle() {
		return nil, errTooManyHandles
	}
	return openFolder{children, h.peer}, nil
}

func (h handlers) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	n, err := h.resolve(r.Filepath)
	return listing{n}, h.public(err)
}

func (h handlers) Readlink(name string) (string, error) {
	n, err := h.resolve(name)
	if err == nil && n.target == "" {
		return "", errors.New("not a link")
	}
	return n.target, h.public(err)
}

// follow resolves name and any link that it ends in, within the view.
func (h handlers) follow(name string) (node, error) {
	for range 8 {
		n, err := h.resolve(name)
		if err != nil || n.target == "" {
			return n, err
		}
		name = path.Join(path.Dir(name), n.target)
	}
	return node{}, fs.ErrNotExist
}

func (h handlers) takeHandle() bool {
	if h.handles.Add(1) > maxHandles {
		h.handles.Add(-1)
		return false
	}
	return true
}

// public returns the error that the client may see. Others name the host's paths.
func (h handlers) public(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist), errors.As(err, new(*storage.MissingError)):
		return sftp.ErrSSHFxNoSuchFile
	}
	h.gateway.Logf("cannot serve %s: %v", h.Name, err)
	return errors.New("the host cannot read this; its log says why")
}

type openFile struct {
	file *os.File
	peer *peer
}

func (f openFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		err = sftp.ErrSSHFxFailure
	}
	return n, err
}

func (f openFile) Close() error {
	f.peer.handles.Add(-1)
	return f.file.Close()
}

type listing []node

func (l listing) ListAt(out []fs.FileInfo, offset int64) (n int, _ error) {
	for i := offset; i < int64(len(l)) && n < len(out); i, n = i+1, n+1 {
		out[n] = l[i]
	}
	if n < len(out) {
		return n, io.EOF
	}
	return n, nil
}

type openFolder struct {
	listing
	peer *peer
}

func (f openFolder) Close() error {
	f.peer.handles.Add(-1)
	return nil
}
