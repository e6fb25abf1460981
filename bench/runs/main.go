//go:build linux

// Command bench times Playpen's built programs beside the tools that they replace, on
// loopback, and prints the ratios. docs/reference/performance.md has the method.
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
	size                    int64
	// checkout is the folder of the source. Accel and cache are the flags of that name for the pool and its image.
	checkout, accel, cache string
}

// A row is one benchmark, under the name that -only takes.
type row struct {
	name    string
	measure func()
}

func main() {
	var b bench
	flag.StringVar(&b.bin, "bin", "bin", "the folder of the programs")
	flag.IntVar(&b.rounds, "rounds", 5, "how often to time each case; more often for the quick ones")
	flag.IntVar(&b.files, "files", 10_000, "how many small files")
	flag.IntVar(&b.commands, "commands", 10_000, "how many commands in one workspace")
	flag.StringVar(&b.accel, "accel", "auto", "the pool's accelerator")
	flag.StringVar(&b.cache, "cache", "", "the whole path of a folder that keeps Debian's packages for the pool's image")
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
	rows := []row{
		{"cell", b.cell}, {"cell-delay", b.delayedCell}, {"exec", b.command}, {"crowded", b.crowded},
		{"script", b.script}, {"script-delay", b.delayedScript}, {"fetch", b.fetch}, {"return", b.giveBack},
		{"in", b.filesIn}, {"out", b.filesOut}, {"changed", b.oneChanged}, {"download", b.download}, {"secret", b.secret},
		{"idle", b.idle}, {"workspaces", b.idleWorkspaces}, {"commands", b.manyCommands}, {"pool", b.pool},
	}
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	chosen := names
	if only != "" {
		chosen = strings.Split(only, ",")
	}
	if slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }) {
		return fmt.Errorf("-only takes some of %s", strings.Join(names, ","))
	}
	if b.rounds < 1 || b.files < 1 || b.size < 1 {
		return errors.New("-rounds, -files and -size must be at least 1")
	}
	b.bin, b.checkout = must(filepath.Abs(b.bin)), must(os.Getwd())
	b.open()
	fmt.Print("| Work | Playpen | Peer | Its time | Ratio |\n|---|---|---|---|---|\n")
	for _, name := range chosen {
		rows[slices.Index(names, name)].measure()
	}
	b.notePeaks()
	fmt.Printf("\n%s\n", strings.Join(b.notes, "\n"))
	return nil
}
