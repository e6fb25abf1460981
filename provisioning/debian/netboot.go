package debian

import (
	"context"
	"errors"
	"io"
	"os"
)

// BootFiles are a rescue system in the form that is booted over the network.
type BootFiles struct {
	// Kernel and Initrd are paths. The initrd holds the whole system.
	Kernel, Initrd string
	Parameters     string
}

// notOverCable is what a rescue system that came by cable does not need. Leaving it out halves the download.
var notOverCable = []string{
	"usr/lib/firmware/!(rtl_nic|tigon|e100)", "usr/lib/modules/*/kernel/@(fs|net/netfilter|drivers/net/wireless)",
	"usr/lib/grub", "usr/lib/x86_64-linux-gnu/gconv", "usr/share/@(doc|grub|zoneinfo)", "var/@(cache|lib/dpkg)",
}

// BuildBootFiles is like Build for a rescue stick, but makes no disk.
func BuildBootFiles(ctx context.Context, dir string, o Options) (BootFiles, error) {
	o.Rescue = true
	b, err := install(ctx, dir, o, "making the boot files")
	if err != nil {
		return BootFiles{}, err
	}
	if _, err := b.squash(ctx, notOverCable...); err != nil {
		return BootFiles{}, err
	}
	files := BootFiles{Kernel: b.path("stick/vmlinuz"), Initrd: b.path("stick/initrd.img"), Parameters: rescueParameters}
	return files, appendAligned(files.Initrd, b.path("stick/root.header"), b.path("stick/root.squashfs"))
}

// appendAligned appends files to another, each at a multiple of four bytes, as GRUB joins the parts of an initrd.
func appendAligned(path string, others ...string) error {
	out, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer out.Close()
	for _, other := range others {
		in, err := os.Open(other)
		if err != nil {
			return err
		}
		end, seekErr := out.Seek(0, io.SeekEnd)
		_, padErr := out.Write(make([]byte, -end&3))
		_, copyErr := io.Copy(out, in)
		if err := errors.Join(seekErr, padErr, copyErr, in.Close()); err != nil {
			return err
		}
	}
	return out.Close()
}
