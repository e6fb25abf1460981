package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"playpen/internal/cli/home"
	"playpen/storage"
)

// stagingName is the folder inside the host's in which a backup is unpacked and checked.
const stagingName = ".draft-restore"

var errDamaged = errors.New("the backup is cut short or damaged, so nothing was changed; use another copy")

// Restore brings a backup back into a folder that is empty or missing. If it fails, that stays as it was.
func Restore(ctx context.Context, h home.Host, from io.Reader) (_ Restored, err error) {
	_, missing := os.Stat(string(h))
	if err := storage.MakeDir(string(h)); err != nil {
		return Restored{}, err
	}
	lock, err := storage.TryLock(string(h))
	if err == nil {
		defer lock.Close()
		err = checkEmpty(h)
	} else if errors.Is(err, storage.ErrLocked) {
		err = notEmpty(h)
	}
	if err != nil {
		return Restored{}, err
	}
	staging := filepath.Join(string(h), stagingName)
	defer func() {
		_ = os.RemoveAll(staging)
		if err != nil && missing != nil {
			_ = os.Remove(string(h))
		}
	}()
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o700)); err != nil {
		return Restored{}, err
	}
	// Reading through a pipe of our own lets an interrupt end a read that is stalled.
	reader, writer := io.Pipe()
	defer reader.Close()
	defer context.AfterFunc(ctx, func() { reader.Close() })()
	go func() {
		_, err := io.Copy(writer, from)
		writer.CloseWithError(err)
	}()
	made, err := unpack(reader, staging)
	if err != nil {
		return Restored{}, cmp.Or(ctx.Err(), err)
	}
	restored, err := settle(ctx, home.Host(staging), made)
	if err != nil {
		return Restored{}, fmt.Errorf("the backup cannot be used, so nothing was changed: %w", err)
	}
	return restored, moveUp(staging, h)
}

func notEmpty(h home.Host) error {
	return fmt.Errorf("%s is not empty, so nothing was changed; move it away, or set $PLAYPEN_HOME to a new folder", h)
}

// checkEmpty allows for what a restore that was killed has left, and for a new file system.
func checkEmpty(h home.Host) error {
	entries, err := os.ReadDir(string(h))
	counts := func(e fs.DirEntry) bool { return e.Name() != stagingName && e.Name() != "lost+found" }
	if slices.ContainsFunc(entries, counts) {
		return notEmpty(h)
	}
	return err
}

// unpack writes a backup's files into dir, and then checks that it was whole.
func unpack(from io.Reader, dir string) (made header, _ error) {
	buffered, hasher := bufio.NewReaderSize(from, bufferSize), storage.NewHasher()
	archive := tar.NewReader(io.TeeReader(buffered, hasher))
	if first, err := archive.Next(); err != nil || first.Name != headerName {
		return made, errors.New("that is not a backup of Playpen, or it is damaged, so nothing was changed; " +
			"if it is encrypted or compressed, pipe it through the program that undoes that, into `playpen init --from -`")
	}
	encoded, err := storage.ReadLimited(archive, headerName, 1<<20)
	if err == nil {
		err = storage.DecodeVersioned(encoded, formatVersion, &made)
	}
	if errors.As(err, new(*storage.VersionError)) {
		return made, fmt.Errorf("the backup: %w", err)
	} else if err != nil {
		return made, errDamaged
	}
	for {
		file, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil || file.Typeflag != tar.TypeReg || !filepath.IsLocal(file.Name) {
			return made, errDamaged
		}
		if err := unpackFile(filepath.Join(dir, file.Name), file, archive); errors.Is(err, io.ErrUnexpectedEOF) {
			return made, errDamaged
		} else if err != nil {
			return made, fmt.Errorf("%w; nothing was changed", err)
		}
	}
	if digest, _ := io.ReadAll(io.LimitReader(buffered, 100)); string(digest) != hasher.Ref().Digest.String() {
		return made, errDamaged
	}
	return made, nil
}

func unpackFile(path string, file *tar.Header, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close(), os.Chtimes(path, file.ModTime, file.ModTime))
}

// moveUp makes the staged folder the host's. The settings go last, since they are what shows a host to be set up.
func moveUp(staging string, h home.Host) error {
	unix.Sync() //nolint:errcheck // Only macOS has an error to return.
	entries, err := os.ReadDir(staging)
	settings := filepath.Base(h.ConfigFile())
	for _, e := range entries {
		if err == nil && e.Name() != settings {
			err = os.Rename(filepath.Join(staging, e.Name()), filepath.Join(string(h), e.Name()))
		}
	}
	if err != nil {
		return err
	}
	content, err := os.ReadFile(filepath.Join(staging, settings))
	if err != nil {
		return err
	}
	return storage.CreateFile(h.ConfigFile(), content, 0o600)
}
