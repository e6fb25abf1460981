//go:build linux

package sandbox

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"syscall"
)

// checkProgram refuses a 32-bit program, which would crash because the filter denies all of its system calls.
func checkProgram(path string) error {
	if !is32Bit(path) {
		return nil
	}
	return fmt.Errorf("%s is a 32-bit program, and a sandbox runs only 64-bit ones; "+
		"install a 64-bit system, such as Raspberry Pi OS (64-bit), or give jobs a 64-bit --container", path)
}

func is32Bit(path string) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may be a named pipe.
	if err != nil {
		return false
	}
	defer f.Close()
	var header [elf.EI_CLASS + 1]byte
	if _, err := io.ReadFull(f, header[:]); err != nil {
		return false
	}
	return string(header[:elf.EI_CLASS]) == elf.ELFMAG && elf.Class(header[elf.EI_CLASS]) == elf.ELFCLASS32
}
