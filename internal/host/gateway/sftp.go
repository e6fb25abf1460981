package gateway

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"

	"github.com/pkg/sftp"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// maxHandles is how many files and folders one connection may have open.
const maxHandles = 128

var errTooManyHandles = errors.New("too many open files; close some")

func (p *peer) serveSFTP(in io.Reader, out io.Writer) {
	defer p.quota.sftp.Add(-1)
	h := handlers{p}
	all := sftp.Handlers{FileGet: h, FilePut: h, FileCmd: h, FileList: h}
	server := sftp.NewRequestServer(newRequestLimiter(in, out), all,
		sftp.WithRSAllocator(), sftp.WithRSMaxTxPacket(wire.PacketSize))
	_ = server.Serve()
}

// handlers answer SFTP requests from a peer's view. No method can change anything.
type handlers struct{ *peer }

func (handlers) Filewrite(*sftp.Request) (io.WriterAt, error) {
	return nil, sftp.ErrSSHFxPermissionDenied
}
func (handlers) Filecmd(*sftp.Request) error { return sftp.ErrSSHFxPermissionDenied }

func (h handlers) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	n, err := h.stat(r.Filepath)
	if err != nil {
		return nil, h.redact(err)
	}
	if !n.mode.IsRegular() {
		return nil, errors.New("not a file")
	}
	if !reserve(&h.handles, 1, maxHandles) {
		return nil, errTooManyHandles
	}
	if n.joined != nil {
		return openFile{n.joined, h.peer}, nil
	}
	if n.content.Size == 0 && n.content == storage.RefOf(nil) {
		return openFile{bytes.NewReader(nil), h.peer}, nil // Empty content need not be stored.
	}
	f, err := h.gateway.Share.Blobs().Open(n.content)
	if err != nil {
		h.handles.Add(-1)
		return nil, h.redact(err)
	}
	return openFile{f, h.peer}, nil
}

func (h handlers) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	n, err := h.stat(r.Filepath)
	switch {
	case err != nil:
		return nil, h.redact(err)
	case r.Method != "List":
		return listing{n}, nil
	case !n.IsDir():
		return nil, errors.New("not a folder")
	}
	h.quota.listing.Lock()
	defer h.quota.listing.Unlock()
	children, err := n.children()
	if err != nil {
		return nil, h.redact(err)
	}
	if !reserve(&h.quota.listed, len(children), maxListed) {
		return nil, errTooManyHandles
	}
	if !reserve(&h.handles, 1, maxHandles) {
		h.quota.listed.Add(-int32(len(children)))
		return nil, errTooManyHandles
	}
	return openFolder{children, h.peer}, nil
}

func (h handlers) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	n, err := h.lstat(r.Filepath)
	return listing{n}, h.redact(err)
}

func (h handlers) Readlink(name string) (string, error) {
	n, err := h.lstat(path.Join("/", name))
	if err == nil && n.target == "" {
		return "", errors.New("not a link")
	}
	return n.target, h.redact(err)
}

// RealPath gives the path without links. One that leads nowhere is only cleaned, and fails when it is used.
func (h handlers) RealPath(name string) (string, error) {
	name = path.Join("/", name)
	if resolved, _, err := h.walk(name); err == nil {
		return resolved, nil
	}
	return name, nil
}

// redact returns an error that the client may see. The original may name the host's paths, so it is only logged.
func (h handlers) redact(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist), errors.As(err, new(*storage.MissingError)):
		return sftp.ErrSSHFxNoSuchFile
	case errors.Is(err, errTakesJobs):
		return sftp.ErrSSHFxPermissionDenied
	}
	h.gateway.Logf("cannot serve %s: %v", h.Name, err)
	return errors.New("the host cannot read this; its log says why")
}

type openFile struct {
	file io.ReaderAt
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
	if file, ok := f.file.(io.Closer); ok {
		return file.Close()
	}
	return nil
}

type listing []node

func (l listing) ListAt(out []fs.FileInfo, offset int64) (n int, _ error) {
	for i := offset; i < int64(len(l)) && n < len(out); i, n = i+1, n+1 {
		entry := l[i]
		if entry.target != "" {
			entry.content.Size = int64(len(entry.target)) // Programs size their buffer for readlink by it.
		}
		out[n] = entry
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
	f.peer.quota.listed.Add(-int32(len(f.listing)))
	return nil
}
