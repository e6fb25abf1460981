package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	_ "image/jpeg" // The formats that are returned as images.
	_ "image/png"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"playpen/internal/operator/agent"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
)

const (
	// Models refuse a whole message for one image that is larger than these.
	maxImageSize = 3 << 20
	maxImageSide = 8000
	maxImages    = 4
	// pageSize leaves room for the line that says where the next page starts.
	pageSize = agent.MaxText - 128

	wordsImage = "a PNG or JPEG of at most 3 MiB and 8000 pixels a side"
)

type readInput struct {
	Run    string `json:"run,omitempty" jsonschema:"the run's ID; the latest if left out"`
	Path   string `json:"path,omitempty" jsonschema:"a file that came back from that run"`
	Stream string `json:"stream,omitempty" jsonschema:"stdout or stderr, in place of path"`
	Offset int64  `json:"offset,omitempty" jsonschema:"the byte to start at"`
}

func (s *server) readOutput(ctx context.Context, _ *request, in readInput) (*reply, any, error) {
	id, err := s.ownRun(in.Run)
	switch {
	case err != nil:
		return nil, nil, err
	case in.Path != "" && in.Stream != "":
		return nil, nil, errors.New("path and stream do not go together; give one")
	case in.Path != "":
		result, err := s.readLanded(id, strings.TrimPrefix(in.Path, "/work/"), in.Offset)
		return result, nil, err
	}
	run, err := s.session.Client.Find(id)
	if err != nil {
		return nil, nil, err
	}
	r, err := s.session.Client.Show(ctx, run, true)
	if err != nil {
		return nil, nil, err
	}
	var files strings.Builder
	for _, output := range r.Outputs {
		fmt.Fprintf(&files, "%s (%s)\n", output.Path, text.Size(output.Size))
	}
	whole, ok := map[string]string{"stdout": r.Stdout, "stderr": r.Stderr, "": files.String()}[in.Stream]
	if !ok {
		return nil, nil, fmt.Errorf("unknown stream %.40q; use stdout or stderr", in.Stream)
	}
	result, err := page(strings.NewReader(whole), int64(len(whole)), in.Offset)
	return result, nil, err
}

func (s *server) openOutput(id, name string) (*os.File, fs.FileInfo, error) {
	root, err := os.OpenRoot(filepath.Join(s.Out, id))
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	return agent.OpenRegular(root, name)
}

func (s *server) readLanded(id, name string, offset int64) (*reply, error) {
	f, info, err := s.openOutput(id, name)
	if err != nil {
		return nil, fmt.Errorf("run %s brought back no file %.200q; leave path out to list its files", id, name)
	}
	defer f.Close()
	return show(f, name, info.Size(), offset)
}

// show returns a file as an image, or else one page of it as text.
func show(f io.ReaderAt, name string, size, offset int64) (*reply, error) {
	if picture := asImage(f, size); picture != nil {
		return &reply{Content: []sdk.Content{picture}}, nil
	}
	head := make([]byte, 1024)
	if n, _ := f.ReadAt(head, 0); bytes.IndexByte(head[:n], 0) >= 0 {
		return nil, fmt.Errorf("%.200q (%s) is neither text nor %s; use run_code to examine or convert it",
			name, text.Size(size), wordsImage)
	}
	return page(f, size, offset)
}

// page returns the text from offset on, and ends between two characters.
func page(r io.ReaderAt, size, offset int64) (*reply, error) {
	if offset < 0 || offset > size {
		return nil, fmt.Errorf("the offset must be between 0 and %d", size)
	}
	data, err := io.ReadAll(io.NewSectionReader(r, offset, min(size-offset, pageSize+utf8.UTFMax)))
	if err != nil {
		return nil, err
	}
	var words string
	n := min(len(data), pageSize)
	for ; ; n /= 2 { // The text may grow as control codes are replaced.
		for i := 1; i < utf8.UTFMax && n < len(data) && !utf8.RuneStart(data[n]); i++ {
			n--
		}
		words = agent.Harmless(string(data[:n]))
		if len(words) <= pageSize {
			break
		}
	}
	if next := offset + int64(n); next < size {
		words += fmt.Sprintf("\n[playpen] There are %d bytes in all; go on at offset %d.", size, next)
	} else if words == "" {
		words = "[playpen] There is nothing to read."
	}
	return say(words), nil
}

// asImage goes by the bytes and not the name. It returns nil for what a model would not take.
func asImage(r io.ReaderAt, size int64) *sdk.ImageContent {
	if size > maxImageSize {
		return nil
	}
	data, err := io.ReadAll(io.NewSectionReader(r, 0, size))
	if err != nil {
		return nil
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || max(config.Width, config.Height) > maxImageSide {
		return nil
	}
	return &sdk.ImageContent{Data: data, MIMEType: "image/" + format}
}

// images returns a run's first few plots, and tells the model of the others.
func (s *server) images(r *client.Result, answer *agent.Answer) (images []sdk.Content) {
	notShown := 0
	for _, output := range r.Outputs.Outputs {
		ext := strings.ToLower(filepath.Ext(output.Path))
		if ext != ".png" && ext != ".jpg" && ext != ".jpeg" {
			continue
		}
		if len(images) == maxImages {
			answer.Note("Only the first %d images are shown; read_output shows the others.", maxImages)
			break
		}
		var picture *sdk.ImageContent
		if f, info, err := s.openOutput(r.Run.ID, output.Path); err == nil {
			picture = asImage(f, info.Size())
			f.Close()
		}
		if picture != nil {
			images = append(images, picture)
		} else if notShown <= maxImages {
			notShown++
			answer.Note("%s is not shown, as it is not %s.", output.Path, wordsImage)
		}
	}
	return images
}
