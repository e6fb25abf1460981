package uplink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A Link is one SSH connection to the host. It is safe for concurrent use.
type Link struct {
	id     Identity
	client *ssh.Client
	files  *sftp.Client
	done   chan struct{}
}

// Dial connects to the host. The Link ends with ctx, if not before.
func Dial(ctx context.Context, id Identity) (*Link, error) {
	id, client, err := id.logIn(ctx)
	if err != nil {
		return nil, err
	}
	l := &Link{id: id, client: client, done: make(chan struct{})}
	unwatch := context.AfterFunc(ctx, l.Close)
	go func() {
		_ = client.Wait()
		unwatch()
		l.Close()
		close(l.done)
	}()
	if l.files, err = sftp.NewClient(client, sftp.MaxPacketUnchecked(wire.PacketSize)); err != nil {
		l.Close()
		return nil, fmt.Errorf("cannot open the host's share: %w", err)
	}
	go l.every(keepAlive, func() { _, _, _ = client.SendRequest("keepalive@openssh.com", true, nil) })
	defer time.AfterFunc(handshakeTimeout, l.Close).Stop()
	if err := l.followRotations(ctx); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Link) every(interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-l.done:
			return
		case <-ticker.C:
			do()
		}
	}
}

// Close cuts the connection, and so ends every call that is waiting on it.
func (l *Link) Close() { _ = l.client.Close() }

// HostAddress returns the IP address and port at which the host was reached.
func (l *Link) HostAddress() string { return l.client.RemoteAddr().String() }

// Done is closed once the connection has ended.
func (l *Link) Done() <-chan struct{} { return l.done }

// IsCut reports whether the connection has ended.
func (l *Link) IsCut() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// Scripts returns the names that the host says are published.
func (l *Link) Scripts(ctx context.Context) ([]string, error) {
	return l.list(ctx, "/scripts")
}

func (l *Link) list(ctx context.Context, dir string) ([]string, error) {
	entries, err := l.files.ReadDirContext(ctx, dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	slices.Sort(names)
	return names, err
}

// Script returns a published script's verified statement, and the source of its content.
func (l *Link) Script(name share.Name) (v signing.Verified[job.Script], _ storage.Source, _ error) {
	bundle, err := l.readBundle("/scripts/" + name.String())
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := l.files.Stat("/scripts/" + name.Base); err == nil && name.IsPinned() {
			return v, nil, fmt.Errorf("wrong pin: no published version of %s is sha256:%s; "+
				"`playpen-runner list` shows the current one", name.Base, name.Pin)
		}
		return v, nil, fmt.Errorf("no script named %s is published; `playpen-runner list` shows what is", name.Base)
	} else if err != nil {
		return v, nil, fmt.Errorf("script %s: %w", name.Base, err)
	}
	if v, err = job.VerifyScript(bundle, name, l.id.Signers...); err != nil {
		return v, nil, err
	}
	name.Pin = v.Pin() // The name may move on while we fetch.
	return v, remote{l.files, "/scripts/" + name.String()}, nil
}

// Job returns the source of the content of a run that this machine was offered.
func (l *Link) Job(id string) storage.Source { return remote{l.files, "/jobs/" + id} }

// readBundle reads one byte past the limit at most, which Verify then refuses.
func (l *Link) readBundle(dir string) ([]byte, error) {
	f, err := l.files.Open(dir + "/bundle.json")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var buf bytes.Buffer
	_, err = buf.ReadFrom(io.LimitReader(f, signing.MaxBundleSize+1))
	return buf.Bytes(), err
}

// remote is the content of one signed thing on the share.
type remote struct {
	files *sftp.Client
	dir   string
}

func (r remote) CopyTo(_ context.Context, w io.Writer, ref storage.Ref) error {
	f, err := r.files.Open(r.dir + "/sha256/" + ref.Digest.String())
	if errors.Is(err, fs.ErrNotExist) {
		return &storage.MissingError{Ref: ref}
	} else if err != nil {
		return err
	}
	defer f.Close()
	if ref.Size >= wire.PacketSize {
		_, err = f.WriteTo(w) // The concurrent path, which wrapping f would lose.
		return err
	}
	buf := make([]byte, ref.Size+1) // One more, to notice a file that is too long.
	n, err := f.ReadAt(buf, 0)
	if err == nil || errors.Is(err, io.EOF) {
		_, err = w.Write(buf[:n])
	}
	return err
}

// Package returns the unverified bundle of a job.Package, and the source of its content.
func (l *Link) Package(kind share.Kind, pinned share.Name) ([]byte, storage.Source, error) {
	dir := "/" + string(kind) + "/" + pinned.String()
	bundle, err := l.readBundle(dir)
	if errors.Is(err, fs.ErrNotExist) && kind != share.Runners {
		err = fmt.Errorf("the host no longer has that version; add it again with `playpen %s add`", kind)
	}
	return bundle, remote{l.files, dir}, err
}
