package bucket

import (
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"time"

	"playpen/storage"
)

const (
	stallTimeout  = time.Minute
	uploadTimeout = time.Hour
)

// s3Error is the body of an answer other than 200.
type s3Error struct {
	XMLName xml.Name `xml:"Error"`
	Code    string
	Message string
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	status, code := http.StatusForbidden, "AccessDenied"
	err := s.checkGrant(r, time.Now())
	if err == nil {
		err = s.unlessDropped(path.Base(path.Dir(r.URL.Path)), func() error {
			return s.put(r, &deadlineReader{r.Body, control, time.Now().Add(uploadTimeout)})
		})
		status, code, err = explain(err)
	}
	_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
	if err != nil {
		w.Header().Set("Content-Type", "application/xml")
		w.WriteHeader(status)
		_ = xml.NewEncoder(w).Encode(s3Error{Code: code, Message: err.Error()})
	}
}

var errBusy = errors.New("that object is being uploaded")

// explain returns the answer to a granted request. It names no path of the host.
func explain(err error) (status int, code string, _ error) {
	var pathErr *fs.PathError
	switch {
	case err == nil:
		return http.StatusOK, "", nil
	case errors.Is(err, fs.ErrExist):
		return http.StatusPreconditionFailed, "PreconditionFailed", errors.New("the object exists")
	case errors.Is(err, errDropped):
		return http.StatusForbidden, "AccessDenied", err
	case errors.Is(err, errBusy):
		return http.StatusConflict, "ConditionalRequestConflict", err
	case errors.As(err, new(*storage.CorruptError)):
		return http.StatusBadRequest, "BadDigest", err
	case errors.As(err, &pathErr):
		return http.StatusInternalServerError, "InternalError", pathErr.Err
	}
	return http.StatusBadRequest, "IncompleteBody", errors.New("the upload did not complete")
}

// put stores a granted body. The key is the body's SHA-256, so the MD5 adds nothing here.
func (s *Server) put(r *http.Request, body io.Reader) error {
	digest, err := storage.ParseDigest(path.Base(r.URL.Path))
	if err != nil {
		return err
	}
	blobs, err := s.run(path.Base(path.Dir(r.URL.Path)))
	if err != nil {
		return err
	}
	if _, busy := s.writing.LoadOrStore(r.URL.Path, true); busy {
		return errBusy
	}
	defer s.writing.Delete(r.URL.Path)
	if _, err := os.Lstat(blobs.Path(digest)); err == nil {
		// Read it, or the client may see a reset connection in place of the answer.
		_, _ = io.Copy(io.Discard, body)
		return fs.ErrExist
	}
	if err := storage.MakeDir(string(blobs)); err != nil {
		return err
	}
	draft, err := blobs.Draft(r.Context(), storage.Stream(body), storage.Ref{Digest: digest, Size: r.ContentLength})
	if err != nil {
		return err
	}
	return storage.Commit(draft)
}

// A deadlineReader allows a slow upload, but not one that has stopped or never ends.
type deadlineReader struct {
	body    io.Reader
	control *http.ResponseController
	end     time.Time
}

func (p *deadlineReader) Read(b []byte) (int, error) {
	if err := p.control.SetReadDeadline(time.Now().Add(min(stallTimeout, time.Until(p.end)))); err != nil {
		return 0, err
	}
	// TLS gives 16 KiB at a time, which is little for a write to disk.
	n, err := io.ReadAtLeast(p.body, b, min(len(b), 64<<10))
	if n > 0 && errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // The next read says how the body ended.
	}
	return n, err
}
