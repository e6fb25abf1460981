//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// uploadedOutput is a command that makes an output which is too large to go with its report.
const uploadedOutput = "seq 20000 > uploaded"

func TestAFolderThatHasHardlyChangedIsSentAsAPatch(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	link := r.proxy()
	m := r.join("laptop").start("--host", link.address)
	for i := range 1000 { // Their index takes 120 KiB.
		r.write(fmt.Sprintf("folder/%d/%d", i/100, i), fmt.Sprintln(i))
	}
	r.write("folder/main.sh", "#!/bin/sh\ncat 1/100 2/200 3/* | head -n 3")
	sent := func(want string) int64 {
		t.Helper()
		before := link.down.Load()
		r.playpen("run", "folder").exits(0).prints(want)
		return link.down.Load() - before
	}
	sent("100\n200\n300\n")
	r.write("folder/1/100", "first\n")
	first := sent("first\n200\n300\n")
	r.write("folder/2/200", "second\n")
	check(t, os.Remove(r.path("folder/3/300")))
	if second := sent("first\nsecond\n301\n"); first > 16<<10 || second > 16<<10 {
		t.Errorf("the host sent %d and %d bytes for small changes", first, second)
	}

	// A patch is trusted no more than the cache that it builds on.
	for _, path := range must(filepath.Glob(filepath.Join(string(m.home), "cache", "*")))(t) {
		if must(os.Stat(path))(t).Size() > 100<<10 {
			r.write(path, r.read(path)[1:]+" ")
		}
	}
	r.write("folder/1/100", "third\n")
	if sent("third\nsecond\n301\n") < 100<<10 {
		t.Error("the index was not fetched, although the one that its patch builds on is damaged")
	}
}

func TestManyInputsLeaveAJobItsWholeDiskAndNoMore(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	for i := range 1500 {
		r.write(fmt.Sprintf("folder/%d/%d", i/100, i), fmt.Sprintln(i))
	}
	r.write("folder/main.sh", "#!/bin/sh\nfor part in a b c; do head -c $1 /dev/zero > $part; done")
	for range 2 { // The second time, the files are in a prebuilt sandbox.
		r.playpen("run", "--disk", "1M", "folder", "300000").exits(0)
		r.playpen("run", "--disk", "1M", "folder", "400000").fails().says("passed its limit of 1.0 MiB")
	}
}
