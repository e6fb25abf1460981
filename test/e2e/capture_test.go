//go:build linux

package e2e

import (
	"bytes"
	"context"
	"crypto/md5"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"playpen/internal/machine/rescue"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/storage"
)

func (r *rig) awaitCapture(flags ...string) *process {
	r.t.Helper()
	return r.start("playpen-reimage", append([]string{"capture", "clean", "--from", "laptop"}, flags...)...).
		says("waiting for laptop")
}

func (r *rig) sendDisk(id uplink.Identity, disk string) error {
	return rescue.Send(r.t.Context(), must(uplink.Dial(r.t.Context(), id))(r.t), r.path(disk),
		provisioning.CaptureOptions{})
}

func (r *rig) bucketHoldsNoCapture() {
	r.t.Helper()
	eventually(r.t, "the bucket holds no capture", func() bool {
		return len(must(filepath.Glob(filepath.Join(r.home.Bucket(), "runs", "capture-*")))(r.t)) == 0
	})
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func TestOnlyAnAwaitedStickCanCapture(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	runner := r.join("laptop").identity()
	r.start("playpen-reimage", "capture", "clean", "--from", "laptop").exits(1).says("has no rescue stick")
	m, stick := r.issue("laptop", true)
	_, otherStick := r.issue("other", true)
	disk := r.noisyDisk("disk.img", 3<<20)
	wantRefusal(t, r.sendDisk(stick, disk), "not waiting for this disk")
	r.awaitCapture("--timeout", "2s").exits(1).says("did not send its disk within 2s")

	operator := r.awaitCapture()
	r.start("playpen-reimage", "capture", "again", "--from", "laptop").exits(1).says("another command is waiting")
	wantRefusal(t, r.sendDisk(otherStick, disk), "not waiting for this disk")
	wantRefusal(t, r.sendDisk(runner, disk), "does not know the message")
	check(t, r.sendDisk(stick, disk))
	operator.exits(0).shows("captured clean: 3.0 MiB")
	r.bucketHoldsNoCapture()
	wantRefusal(t, r.sendDisk(stick, disk), "not waiting for this disk")
	m.reimage("verify", "clean", disk).exits(0)
}

// A liar is a stick that sends what a test tells it to.
type liar struct {
	*uplink.Control
	t *testing.T
}

func (r *rig) liar(id uplink.Identity) liar {
	c := must(must(uplink.Dial(r.t.Context(), id))(r.t).Control(wire.Hello{}, func(*uplink.Control, wire.Message) {}))(r.t)
	l := liar{c, r.t}
	wantRefusal(r.t, l.call(wire.OpChunk, wire.Piece{}, nil), "not taking a capture")
	wantRefusal(r.t, l.call(wire.OpCapture, wire.Capture{Version: 2}, nil), "version 2")
	check(r.t, l.call(wire.OpCapture, wire.Capture{Version: wire.CaptureVersion}, nil))
	return l
}

func (l liar) call(op wire.Op, body, reply any) error {
	return l.Call(context.Background(), wire.New(op, "", body), reply)
}

func (l liar) grant(data []byte) (g wire.Grant, err error) {
	sum := md5.Sum(data)
	err = l.call(wire.OpChunk, wire.Piece{Ref: storage.RefOf(data), MD5: sum[:]}, &g)
	return g, err
}

func (l liar) put(data []byte) storage.Ref {
	check(l.t, l.Put(context.Background(), must(l.grant(data))(l.t), int64(len(data)), bytes.NewReader(data)))
	return storage.RefOf(data)
}

// finish sends an index in which each of plains is said to be what chunk unpacks to.
func (l liar) finish(chunk storage.Ref, plains ...[]byte) {
	index := fmt.Sprintf(`{"version":1,"size":%d,"sector_size":512,"ranges":[{"kind":"table","offset":0,"length":512,"bytes":"%s="}`, 512+512*len(plains), strings.Repeat("A", 683))
	for i, plain := range plains {
		index += fmt.Sprintf(`,{"kind":"data","offset":%d,"length":512,"sha256":"%s","chunk":{"sha256":"%s","size":%d}}`,
			512+512*i, storage.RefOf(plain).Digest, chunk.Digest, chunk.Size)
	}
	l.name(l.put([]byte(index + "]}")))
}

func (l liar) name(index storage.Ref) {
	check(l.t, l.call(wire.OpCaptured, wire.Captured{Index: index}, nil))
}

func TestABadCaptureLeavesTheEarlierImage(t *testing.T) {
	t.Parallel()
	r, _ := served(t, `machine_budget = "4MiB"`)
	_, stick := r.issue("laptop", true)
	r.captureImage("clean", r.noisyDisk("earlier.img", 1<<20))
	pack := func(plain []byte) []byte { return must(zstd.NewWriter(nil))(t).EncodeAll(plain, nil) }
	sector, other := bytes.Repeat([]byte("a"), 512), bytes.Repeat([]byte("b"), 512)
	for want, lie := range map[string]func(liar){
		"is missing":                func(l liar) { l.finish(storage.RefOf(pack(sector)), sector) },
		"byte 1024 does not unpack": func(l liar) { l.finish(l.put(pack(sector)), sector, other) },
		"byte 512 does not unpack":  func(l liar) { l.finish(l.put(pack(make([]byte, 32<<20))), make([]byte, 512)) },
		"too many ranges":           func(l liar) { l.name(l.put(bytes.Repeat([]byte(","), 3<<20+1))) },
		"outside the limit":         func(l liar) { l.name(storage.Ref{Size: 1 << 40}) },
		"without a size": func(l liar) {
			_ = l.call(wire.OpChunk, wire.Piece{Ref: storage.Ref{Size: -1 << 40}, MD5: sector[:16]}, nil)
		},
		"was cut during the capture": func(l liar) { l.put(sector); l.Close() },
		`gave up the capture: \x1b[2Jno`: func(l liar) {
			_ = l.call(wire.OpCaptured, wire.Captured{Error: "\x1b[2Jno"}, nil)
		},
		"raise machine_budget": func(l liar) {
			for range 4<<20/4096 + 1 {
				_, _ = l.grant([]byte("small"))
			}
		},
	} {
		operator := r.awaitCapture()
		lie(r.liar(stick))
		operator.exits(1).says(want)
		r.bucketHoldsNoCapture()
		r.start("playpen-reimage", "verify", "clean", "earlier.img").exits(0)
	}

	operator := r.awaitCapture()
	l := r.liar(stick)
	l.finish(l.put(pack(sector)), sector, sector)
	operator.exits(0)
}

func TestGrantsEndWithTheOperatorsCommand(t *testing.T) {
	t.Parallel()
	r, server := served(t)
	_, stick := r.issue("laptop", true)
	operator := r.awaitCapture()
	l := r.liar(stick)
	wantRefusal(t, r.sendDisk(stick, r.noisyDisk("disk.img", 4096)), "has begun already")
	l.put([]byte("early"))
	late := must(l.grant([]byte("late")))(t)
	operator.signal(syscall.SIGINT)
	operator.exits(130)
	r.bucketHoldsNoCapture()
	wantRefusal(t, l.Put(t.Context(), late, 4, strings.NewReader("late")), "withdrawn")
	_, err := l.grant([]byte("later"))
	wantRefusal(t, err, "not taking a capture")
	r.bucketHoldsNoCapture()

	operator = r.awaitCapture()
	r.liar(stick).put([]byte("left behind"))
	server.kill()
	operator.exits(1).says("not running")
	r.serve()
	r.bucketHoldsNoCapture()
}
