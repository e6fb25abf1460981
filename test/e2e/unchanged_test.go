//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
	"time"

	"playpen/storage"
)

func TestOnlyWhatChangedIsSent(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	link := r.proxy()
	r.join("laptop").start("--host", link.address)
	const files, size = 700, 3000
	content := make([]string, files)
	put := func(i int, data string) { content[i] = data; r.write(fmt.Sprintf("job/%04d", i), data) }
	for i := range files {
		put(i, (fmt.Sprint(i) + noise(0, 70_000))[:[]int{size, size, 0, size, 1, 70_000}[i%6*(i%5/4)]])
	}
	r.write("job/main.sh", "#!/bin/sh\ncat 0* | sha256sum")
	run := func() (sent int64) {
		t.Helper()
		all, before := sha256.New(), link.down.Load()
		for _, data := range content {
			fmt.Fprint(all, data)
		}
		r.playpen("run", "job").exits(0).prints(fmt.Sprintf("%x  -\n", all.Sum(nil)))
		return link.down.Load() - before
	}
	blob := func(i int) string { return r.home.Share().Blobs().Path(storage.RefOf([]byte(content[i])).Digest) }

	// Small files come by the span, and a bad one among them is still named.
	r.playpen("publish", "job").exits(0)
	r.write(blob(300), noise(1, size))
	r.playpen("run", "--published", "job").exits(125).says("file 0300", "does not match its digest")

	time.Sleep(2100 * time.Millisecond) // A file is remembered only once it has settled.
	run()
	// An edit that keeps the size and the time.
	was := must(os.Stat(r.path("job/0100")))(t)
	put(100, noise(2, size))
	check(t, os.Chtimes(r.path("job/0100"), time.Time{}, was.ModTime()))
	if sent := run(); sent > size+files*150 {
		t.Errorf("%d bytes were sent for one file and the index", sent)
	}

	r.write(blob(200), noise(3, size))
	check(t, os.Remove(blob(201)))
	run()
	if r.read(blob(200)) != content[200] || r.read(blob(201)) != content[201] {
		t.Error("the share was not repaired")
	}
	for _, damaged := range []string{"", "playpen-digests 1\nnonsense", "playpen-digests 2\n"} {
		for _, e := range must(os.ReadDir(r.home.Digests()))(t) {
			r.write(r.home.Digests()+"/"+e.Name(), damaged)
		}
		run()
	}
}
