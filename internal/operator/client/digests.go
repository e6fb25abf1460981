package client

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"playpen/storage"
)

const (
	digestsMagic = "playpen-digests 1\n"
	// The digests of an input are kept if it has at least this many files or bytes, and only for the newest inputs.
	leastRememberedFiles, leastRememberedBytes, mostRemembered = 64, 1 << 20, 32
	// A file that changed this recently may change again within one tick of a coarse clock.
	settleTime = 2 * time.Second
)

// A stamp changes when its file does; see trustStamp. Nothing but the kernel can set Changed.
type stamp struct {
	Device, Inode           uint64
	Size, Modified, Changed int64
}

// Stamp returns a text that changes whenever the file does.
func Stamp(info fs.FileInfo) string { return fmt.Sprint(stampOf(info)) }

// A knownFile is a file's digest, and how the share's copy looked when it was last known whole.
type knownFile struct {
	Digest storage.Digest
	Copy   stamp
}

// digests is what the last run of an input learned of its files, so that those which
// have not changed need not be read. It may be lost at any time.
type digests struct {
	path  string
	began time.Time
	// load sets the next two, once. Untouched has the copies in the share that still have their known stamps.
	load      func()
	known     map[stamp]knownFile
	untouched map[storage.Digest]stamp
	// files are those of this run.
	files []*file
}

// openDigests begins to load the digests of the input, which goes on while its files are listed.
func (g *gatherer) openDigests() *digests {
	here, _ := os.Getwd()
	name := storage.RefOf([]byte(here + "\x00" + g.Target)).Digest.String()
	d := &digests{path: filepath.Join(g.home.Digests(), name), began: g.began}
	blobs := g.home.Share().Blobs()
	d.load = sync.OnceFunc(func() {
		d.read()
		d.untouched = d.findUntouched(blobs)
	})
	go d.load()
	return d
}

// loadDigests returns nil, which remembers nothing, if the input is too small to gain by it.
func (g *gatherer) loadDigests() *digests {
	if len(g.files) < leastRememberedFiles && g.bytes < leastRememberedBytes {
		return nil
	}
	d := g.digests
	if d == nil {
		d = g.openDigests()
	}
	d.load()
	return d
}

func (d *digests) read() {
	data, _ := storage.ReadFile(d.path, 32<<20)
	body, ok := bytes.CutPrefix(data, []byte(digestsMagic))
	if !ok || len(body) < 4 || binary.BigEndian.Uint32(body) != crc32.ChecksumIEEE(body[4:]) {
		return
	}
	d.known = make(map[stamp]knownFile, len(body)/recordSize)
	for record := range slices.Chunk(body[4:], recordSize) {
		if len(record) == recordSize {
			d.known[decodeStamp(record)] = knownFile{storage.Digest(record[2*stampSize:]), decodeStamp(record[stampSize:])}
		}
	}
}

func (d *digests) findUntouched(blobs storage.Blobs) map[storage.Digest]stamp {
	untouched := make(map[storage.Digest]stamp, len(d.known))
	folder, err := os.OpenRoot(string(blobs)) // That saves the kernel from following the whole path each time.
	if err != nil {
		return nil
	}
	defer folder.Close()
	for _, known := range d.known {
		if info, err := folder.Lstat(known.Digest.String()); err == nil && stampOf(info) == known.Copy {
			untouched[known.Digest] = known.Copy
		}
	}
	return untouched
}

const stampSize, recordSize = 40, 2*40 + len(storage.Digest{})

func decodeStamp(b []byte) stamp {
	word := func(i int) uint64 { return binary.BigEndian.Uint64(b[8*i:]) }
	return stamp{word(0), word(1), int64(word(2)), int64(word(3)), int64(word(4))}
}

func (s stamp) append(b []byte) []byte {
	for _, word := range []uint64{s.Device, s.Inode, uint64(s.Size), uint64(s.Modified), uint64(s.Changed)} {
		b = binary.BigEndian.AppendUint64(b, word)
	}
	return b
}

// recall fills in the digest of a file that still has its stamp, and reports whether it could.
func (d *digests) recall(f *file) bool {
	if d == nil || f.stamp == (stamp{}) {
		return false
	}
	d.files = append(d.files, f)
	s, ok := d.known[f.stamp]
	f.Content.Digest, f.memorable = s.Digest, ok
	return ok
}

// beforeRead decides whether a file's digest may be remembered. Call it just before the file is read.
func (d *digests) beforeRead(f *file) {
	if d != nil && f.stamp != (stamp{}) {
		settled := max(f.stamp.Modified, f.stamp.Changed) <= d.began.Add(-settleTime).UnixNano()
		f.memorable = settled && trustStamp(f.from.name)
	}
}

// whole returns the content whose copies have not been touched since they were known to be whole.
func (d *digests) whole() map[storage.Ref]stamp {
	if d == nil {
		return nil
	}
	whole := make(map[storage.Ref]stamp, len(d.files))
	for _, f := range d.files {
		if stored, ok := d.untouched[f.Content.Digest]; ok {
			whole[f.Content] = stored
		}
	}
	return whole
}

// stampOfCopy returns the stamp of the share's copy. If there is no copy, it returns a stamp that fits no file.
func stampOfCopy(blobs storage.Blobs, ref storage.Ref) stamp {
	if info, err := os.Lstat(blobs.Path(ref.Digest)); err == nil {
		return stampOf(info)
	}
	return stamp{Changed: time.Now().UnixNano()}
}

func (d *digests) forget() {
	if d != nil {
		_ = os.Remove(d.path)
	}
}

// save records the digests once the files' copies are whole and durable. Whole is what that method returned.
func (d *digests) save(blobs storage.Blobs, whole map[storage.Ref]stamp) {
	if d == nil {
		return
	}
	body := make([]byte, 0, len(d.files)*recordSize)
	for _, f := range d.files {
		if !f.memorable || f.stamp.Size != f.Content.Size {
			continue
		}
		stored, ok := whole[f.Content]
		if !ok {
			stored = stampOfCopy(blobs, f.Content)
		}
		body = append(stored.append(f.stamp.append(body)), f.Content.Digest[:]...)
	}
	dir := filepath.Dir(d.path)
	if os.MkdirAll(dir, 0o700) != nil {
		return
	}
	draft, err := storage.NewDraft(d.path, 0o600, func(w io.Writer) error {
		_, err := w.Write(append(binary.BigEndian.AppendUint32([]byte(digestsMagic), crc32.ChecksumIEEE(body)), body...))
		return err
	})
	if err == nil {
		draft.Replace = true
		_ = draft.Publish()
	}
	keepNewest(dir)
}

func keepNewest(dir string) {
	entries, _ := os.ReadDir(dir)
	var all []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			all = append(all, info)
		}
	}
	slices.SortFunc(all, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range all[min(len(all), mostRemembered):] {
		_ = os.Remove(filepath.Join(dir, old.Name()))
	}
}
