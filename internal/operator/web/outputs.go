package web

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"image"
	_ "image/gif" // These three are the pictures that are shown.
	_ "image/jpeg"
	_ "image/png"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
)

const (
	// A larger picture can only be downloaded, since a browser would need hundreds of megabytes for it.
	maxPictureSize = 8 << 20
	maxPixels      = 16_000_000
	// headSize is how much of an output is read to tell what it is. A photograph's size may come late.
	headSize = 128 << 10

	previewSize                 = 2 << 10
	previewRows, previewColumns = 10, 12
)

// A shownOutput is an output with whatever can be shown of it: a picture, a table, its first text, or nothing.
type shownOutput struct {
	job.Output
	Run           string
	Place         int
	Width, Height int
	Table         [][]string
	Text          string
	Note          string
}

func (s *Site) showOutput(ctx context.Context, id string, results job.Results, place int) shownOutput {
	o := shownOutput{Output: results.Outputs[place], Run: id, Place: place}
	head, err := client.Head(headSize, func(w io.Writer) error { return s.client.CopyOutput(ctx, w, id, results, place) })
	if err != nil {
		o.Note = err.Error()
		return o
	}
	if config, _, err := checkPicture(head, o.Size); err == nil {
		o.Width, o.Height = config.Width, config.Height
		return o
	} else if errors.Is(err, errHuge) {
		o.Note = err.Error()
		return o
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return o
	}
	head = bytes.TrimPrefix(head, []byte("\uFEFF"))
	if separator, isTable := map[string]rune{".csv": ',', ".tsv": '\t'}[strings.ToLower(path.Ext(o.Path))]; isTable {
		o.Table = firstRows(head, separator)
	}
	if o.Table == nil {
		o.Text = visible(string(head[:min(len(head), previewSize)]))
	}
	return o
}

var errHuge = errors.New("this picture is too large to be shown here")

// checkPicture returns the size and the kind of a picture that a browser can safely be given.
func checkPicture(head []byte, size int64) (image.Config, string, error) {
	config, kind, err := image.DecodeConfig(bytes.NewReader(head))
	if err == nil && (size > maxPictureSize || config.Width*config.Height > maxPixels) {
		err = errHuge
	}
	return config, kind, err
}

func firstRows(head []byte, separator rune) (rows [][]string) {
	reader := csv.NewReader(bytes.NewReader(head))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = separator, -1, true
	for len(rows) < previewRows {
		row, err := reader.Read()
		if err != nil {
			break
		}
		row = row[:min(len(row), previewColumns)]
		for i, cell := range row {
			row[i] = visible(cell[:min(len(cell), 200)])
		}
		rows = append(rows, row)
	}
	return rows
}

// findOutput returns the output that a request names. If there is none, it has answered the request.
func (s *Site) findOutput(w http.ResponseWriter, r *http.Request) (_ job.Output, copyTo func(io.Writer) error) {
	run, err := s.client.Find(r.PathValue("id"))
	var results job.Results
	if err == nil {
		results, err = s.client.Results(r.Context(), run)
	}
	place, notNumber := strconv.Atoi(r.PathValue("place"))
	if err != nil || notNumber != nil || place < 0 || place >= len(results.Outputs) {
		http.NotFound(w, r)
		return job.Output{}, nil
	}
	return results.Outputs[place], func(w io.Writer) error {
		return s.client.CopyOutput(r.Context(), w, run.ID, results, place)
	}
}

// picture sends an output that is one, under the type that its bytes show.
func (s *Site) picture(w http.ResponseWriter, r *http.Request) {
	done := s.takeTurn(r)
	if done == nil {
		return
	}
	defer done()
	output, copyTo := s.findOutput(w, r)
	if copyTo == nil {
		return
	}
	head, err := client.Head(headSize, copyTo)
	_, kind, notPicture := checkPicture(head, output.Size)
	if err != nil || notPicture != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "image/"+kind)
	w.Header().Set("Cache-Control", "private, max-age=3600")
	send(w, output.Size, copyTo)
}

func (s *Site) download(w http.ResponseWriter, r *http.Request) {
	if output, copyTo := s.findOutput(w, r); copyTo != nil {
		attach(w, path.Base(output.Path))
		send(w, output.Size, copyTo)
	}
}

func (s *Site) downloadLog(w http.ResponseWriter, r *http.Request) {
	run, err := s.client.Find(r.PathValue("id"))
	stream, isKnown := map[string]job.Stream{"stdout": job.Stdout, "stderr": job.Stderr}[r.PathValue("stream")]
	if err != nil || !isKnown {
		http.NotFound(w, r)
		return
	}
	attach(w, run.ID+"-"+stream.String()+".txt")
	f := s.client.Follow(run.ID)
	f.Logs = [...]io.Writer{io.Discard, io.Discard}
	f.Logs[stream] = w
	if _, err := f.SoFar(r.Context()); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// attach has the browser save a response, and never show or run it.
func attach(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
}

// send cuts the connection if the content turns out to be damaged, so that the browser does not keep it as whole.
// That is known only at its end, so its size is no header.
func send(w http.ResponseWriter, size int64, copyTo func(io.Writer) error) {
	const slowest = 100 << 10 // In bytes a second.
	allowed := time.Minute + time.Duration(size/slowest)*time.Second
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(allowed))
	if err := copyTo(w); err != nil {
		panic(http.ErrAbortHandler)
	}
}
