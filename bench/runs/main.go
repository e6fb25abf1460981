//go:build linux

// Command bench times Playpen's built programs beside the tools that they replace, on
// loopback, and prints the ratios. docs/performance.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A bench is one run of the benchmarks, in a folder of its own.
type bench struct {
	rig
	rounds, files, commands int
	// kernelPython has ipykernel installed, and runs kernelScript.
	kernelPython, kernelScript string
	size                       int64
}

func main() {
	var b bench
	flag.StringVar(&b.bin, "bin", "bin", "the folder of the programs")
	flag.IntVar(&b.rounds, "rounds", 5, "how often to time each case; ten times that for the quick ones")
	flag.IntVar(&b.files, "files", 10_000, "how many small files")
	flag.IntVar(&b.commands, "commands", 10_000, "how many commands in one workspace")
	flag.StringVar(&b.kernelPython, "kernel-python", ".tools/kernel/bin/python", "a Python that has ipykernel")
	mebibytes := flag.Int64("size", 1024, "the large file's size in MiB")
	only := flag.String("only", "", "the rows to run, with commas between")
	flag.Parse()
	b.size = *mebibytes << 20
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// failure carries the first error out of a benchmark, whose figures are then worthless.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func (b *bench) run(only string) (err error) {
	defer func() {
		b.close()
		if cause := recover(); cause != nil {
			f, ok := cause.(failure)
			if !ok {
				panic(cause)
			}
			err = f.error
		}
	}()
	names := []string{"script", "delay", "fetch", "return", "in", "out", "changed", "idle"}
	rows := []func(){b.script, b.delayed, b.fetch, b.giveBack, b.filesIn, b.filesOut, b.oneChanged, b.idle}
	chosen := names
	// The rows on live workspaces, and on connections through the host, run only if they are named.
	names = append(names, "exec", "cell", "workspaces", "commands", "download", "secret")
	rows = append(rows, b.command, b.cell, b.idleWorkspaces, b.manyCommands, b.download, b.secret)
	if only != "" {
		chosen = strings.Split(only, ",")
	}
	if slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }) {
		return fmt.Errorf("-only takes some of %s", strings.Join(names, ","))
	}
	if b.rounds < 1 || b.files < 1 || b.size < 1 {
		return errors.New("-rounds, -files and -size must be at least 1")
	}
	b.bin, b.kernelPython = must(filepath.Abs(b.bin)), must(filepath.Abs(b.kernelPython))
	b.kernelScript = must(filepath.Abs("bench/kernel.py"))
	b.open()
	fmt.Print("| Work | Playpen | Peer | Its time | Ratio | Target |\n|---|---|---|---|---|---|\n")
	for _, name := range chosen {
		rows[slices.Index(names, name)]()
	}
	fmt.Printf("\n%s\n", strings.Join(b.notes, "\n"))
	return nil
}
