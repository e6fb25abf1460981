//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// rest lets a long command's leftovers end before the next is timed.
const rest = time.Second

func (b *bench) sftp(command string) func() {
	return func() {
		write("batch", command)
		b.ssh("sftp", "-b", "batch", "fresh")
	}
}

func (b *bench) fetch() {
	defer emptied("large", "near")()
	writeRandom("large/data", b.size)
	write("large/main.sh", "true\n")
	b.do("playpen", "publish", "large")
	fresh, arrived := emptied("near"), holds("near", 1, b.size)
	compare(text.Size(b.size)+" in, verified", b.rounds, rest,
		racer{
			before: fresh, after: arrived, fills: b.size,
			do: func() { b.do("playpen-runner", "fetch", "large", "near") },
		},
		racer{
			name: "`sftp` get, unverified", before: fresh, after: arrived, fills: b.size,
			do: b.sftp("get " + b.path("large/data") + " near"),
		},
	)
}

// runMaker runs make.py, which must return that many files and bytes.
func (b *bench) runMaker(files int, size int64) racer {
	run := func() { b.do("playpen", "run", "make.py") }
	// The bytes are written by the job, into the bucket, and where they land.
	return racer{before: emptied("playpen-out"), do: run, after: holds("playpen-out/last", files, size), fills: 3 * size}
}

// giveBack has each side make the file first, since a job cannot return one that it was given.
func (b *bench) giveBack() {
	size := min(b.size, job.MaxOutputBytes)
	defer emptied("far", "near", "playpen-out")()
	write("make.py", fmt.Sprintf("import os\nblock = bytearray(os.urandom(1 << 20))\nwith open('data', 'wb') as f:\n"+
		"    for i in range(%d):\n        block[:16] = os.urandom(16)\n        f.write(block)\n", size>>20))
	emptied("far")()
	touchMemory(size)
	began := time.Now()
	b.do("sh", "-c", "cd far && python3 ../make.py")
	b.note("Making the file that is returned takes %s by itself.", show(time.Since(began)))
	compare("A job that makes and returns "+text.Size(size), b.rounds, rest,
		b.runMaker(1, size),
		racer{
			name: "`sftp` put of a file already made", before: emptied("near"), after: holds("near", 1, size),
			do: b.sftp("put far/data " + b.path("near")), fills: size,
		},
	)
}

// changing is the small file that is checked, and that changes.
func (b *bench) changing(dir string) string { return smallName(dir, b.files/2) }

// same checks that data is what that file holds.
func (b *bench) same(data []byte) {
	if !bytes.Equal(data, must(os.ReadFile(b.changing("folder")))) {
		check(errors.New("a small file did not arrive as it is"))
	}
}

// runFolder runs a script that prints that file. The runner has checked all the others.
func (b *bench) runFolder(before func()) racer {
	write("folder/main.sh", "#!/bin/sh\ncat "+b.changing(".")+"\n")
	var printed string
	run := func() { printed = b.do("playpen", "run", "folder") }
	return racer{before: before, do: run, after: func() { b.same([]byte(printed)) }}
}

func (b *bench) filesIn() {
	compare(fmt.Sprintf("%d new files of 1 KiB in", b.files), b.rounds, rest,
		b.runFolder(func() { writeSmall("folder", b.files) }),
		racer{name: "`scp -r`", after: holds("far", b.files, int64(b.files)*smallSize),
			before: func() {
				emptied("far")()
				writeSmall("folder", b.files)
			},
			do: func() { b.ssh("scp", "-r", "folder", "fresh:"+b.path("far")) }},
	)
}

func (b *bench) filesOut() {
	files := min(b.files, job.MaxOutputs)
	write("make.py",
		fmt.Sprintf("import os\nfor i in range(%d):\n    if i %% 100 == 0:\n        os.mkdir(str(i // 100))\n"+
			"    with open(f'{i // 100}/{i}', 'wb', 0) as f:\n        f.write(os.urandom(%d))\n", files, smallSize))
	emptied("far")()
	writeSmall("far", files)
	size := int64(files) * smallSize
	compare(fmt.Sprintf("A job that makes and returns %d such files", files), b.rounds, rest,
		b.runMaker(files, size),
		racer{name: "`scp -r` of files already made",
			before: emptied("near"), after: holds("near", files, size),
			do: func() { b.ssh("scp", "-r", "fresh:"+b.path("far"), "near") }},
	)
}

func (b *bench) oneChanged() {
	emptied("folder")()
	writeSmall("folder", min(b.files, tree.MaxFiles-1)) // The script is a file too.
	time.Sleep(2 * time.Second)                         // No digest is remembered of a file that is newer.
	emptied("far", "near")()
	change := func() { writeRandom(b.changing("folder"), smallSize) }
	run := b.runFolder(change)
	rsync := func(name, host, to string) racer {
		return racer{name: name, after: func() { b.same(must(os.ReadFile(b.changing(to)))) },
			before: func() {
				change()
				// With its real time, rsync may take it for the one that it copied within the same second.
				check(os.Chtimes(b.changing("folder"), time.Time{}, time.Unix(time.Now().UnixMilli()%1e9, 0)))
			},
			do: func() { b.do("rsync", "-a", "-e", "ssh -F ssh_config", "folder/", host+":"+b.path(to)) }}
	}
	compare(fmt.Sprintf("%d files again, with one changed", b.files), b.rounds, rest, run,
		rsync("`rsync -a` over SSH", "fresh", "far"), rsync("The same on a shared connection", "shared", "near"))

	relay, done := b.throughRelay()
	defer done()
	run.do()
	change()
	before := relay.sent.Load()
	run.do()
	run.after()
	b.note("With one file of %s changed, the host sends %s.",
		text.Size(int64(b.files)*smallSize), text.Size(relay.sent.Load()-before))
}
