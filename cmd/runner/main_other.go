//go:build !linux

package main

import (
	"fmt"
	"os"

	"playpen/internal/protocol/version"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Println("playpen-runner", version.String())
		return
	}
	fmt.Fprintln(os.Stderr, "playpen-runner: the sandbox needs Linux; run this on a Linux machine or VM")
	os.Exit(1)
}
