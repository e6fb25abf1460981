//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "playpen-runner: the sandbox needs Linux; run this on a Linux machine or VM")
	os.Exit(1)
}
