package main

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"playpen-reimage": main})
}

func TestTranscripts(t *testing.T) {
	sample, err := filepath.Abs("../../provisioning/testdata/disk.img.xz")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PLAYPEN_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("SAMPLE", sample)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"noise": noise, "same": same, "exits": exits, "blob": blob,
		},
	})
}

// noise FILE OFFSET LENGTH writes random bytes into a file, which it creates if need be.
func noise(ts *testscript.TestScript, _ bool, args []string) {
	off, err := strconv.ParseInt(args[1], 0, 64)
	ts.Check(err)
	length, err := strconv.ParseInt(args[2], 0, 64)
	ts.Check(err)
	var seed [32]byte
	copy(seed[:], args[1]+args[2]+args[0])
	data := make([]byte, length)
	_, _ = rand.NewChaCha8(seed).Read(data)
	f, err := os.OpenFile(ts.MkAbs(args[0]), os.O_WRONLY|os.O_CREATE, 0o600)
	ts.Check(err)
	defer f.Close()
	_, err = f.WriteAt(data, off)
	ts.Check(err)
}

// same A B is cmp without the diff, which is of no use for disks.
func same(ts *testscript.TestScript, neg bool, args []string) {
	if (ts.ReadFile(args[0]) == ts.ReadFile(args[1])) == neg {
		ts.Fatalf("%s and %s: equal is %v", args[0], args[1], neg)
	}
}

// exits STATUS ARG... runs playpen-reimage, which must fail with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec("playpen-reimage", args[1:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// blob KIND sets $BLOB to the path of a chunk, an index or a bundle in the share.
func blob(ts *testscript.TestScript, _ bool, args []string) {
	start := map[string]string{"chunk": "\x28\xb5\x2f\xfd", "index": `{"version"`, "bundle": `{"mediaType"`}[args[0]]
	paths, err := filepath.Glob(filepath.Join(ts.Getenv("PLAYPEN_HOME"), "share/blobs/*"))
	ts.Check(err)
	for _, path := range paths {
		if data, _ := os.ReadFile(path); bytes.HasPrefix(data, []byte(start)) {
			ts.Setenv("BLOB", path)
			return
		}
	}
	ts.Fatalf("the share has no %s", args[0])
}
