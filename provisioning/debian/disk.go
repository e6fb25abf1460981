package debian

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Both kinds of disk have a GPT with GRUB for BIOS, GRUB for UEFI, and an ext4 that holds the rest.
const (
	diskFile = "disk.img"

	sector    = 512
	mib       = 1 << 20
	biosStart = 1 * mib
	efiStart  = 2 * mib
	rootStart = 18 * mib
)

// The kernel's parameters. With panic it restarts after one, so that a machine with nobody there comes back.
const (
	commonParameters = "console=ttyS0,115200 console=tty0 printk.devkmsg=on " +
		"systemd.show_status=error systemd.gpt_auto=0 noresume panic=10"
	rescueParameters = "boot=ram rw quiet loglevel=3 systemd.unit=playpen-rescue.target " + commonParameters
)

// bootFiles are how the system is found at boot.
func (b builder) bootFiles() []File {
	grub := fmt.Sprintf("linux /vmlinuz root=PARTUUID=%s ro quiet loglevel=5 %s\ninitrd /initrd.img\nboot\n",
		b.rootID, commonParameters)
	// Without noinit_itable, a file system that has grown would write gigabytes of empty tables after each reset.
	fstab := fmt.Sprintf("PARTUUID=%s / ext4 noatime,noinit_itable,errors=remount-ro 0 1\n", b.rootID)
	if b.Rescue {
		grub = "linux /vmlinuz " + rescueParameters + "\ninitrd /initrd.img /root.header /root.squashfs\nboot\n"
		fstab = ""
	}
	return []File{
		{Path: "/boot/grub/grub.cfg", Data: []byte(grub), Mode: 0o644},
		{Path: "/etc/fstab", Data: []byte(fstab), Mode: 0o644},
	}
}

func (b builder) makeDisk(ctx context.Context) (err error) {
	content, label, size := "root", "root", b.Size/mib*mib
	if b.Rescue {
		content, label = "stick", StickLabel
		if size, err = b.squash(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(b.write(diskFile, nil), os.Truncate(b.path(diskFile), size)); err != nil {
		return err
	}
	end := size - mib // The backup GPT follows.
	err = b.runAsRoot(ctx, "mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-m", "1", "-d", content,
		"-E", fmt.Sprintf("offset=%d,root_owner=0:0,lazy_itable_init=0,lazy_journal_init=0", rootStart),
		diskFile, fmt.Sprintf("%dk", (end-rootStart)>>10))
	if err != nil {
		return fmt.Errorf("%w; if the system does not fit, give a larger size", err)
	}
	span := func(number int, from, to int64) string {
		return fmt.Sprintf("--new=%d:%d:%d", number, from/sector, to/sector-1)
	}
	efi := fmt.Sprintf("%s@@%d", diskFile, efiStart)
	for _, step := range [][]string{
		{
			"sgdisk", span(1, biosStart, efiStart), "--typecode=1:ef02", "--change-name=1:bios",
			span(2, efiStart, rootStart), "--typecode=2:ef00", "--change-name=2:efi",
			span(3, rootStart, end), "--change-name=3:" + label, "--partition-guid=3:" + b.rootID, diskFile,
		},
		{"mformat", "-i", efi, "-T", fmt.Sprint((rootStart - efiStart) / sector), "-h", "64", "-s", "32", "-c", "4", "::"},
		{"mmd", "-i", efi, "::EFI", "::EFI/BOOT"},
		{"mcopy", "-i", efi, content + "/boot/grub/bootx64.efi", "::EFI/BOOT/BOOTX64.EFI"},
	} {
		if err := b.run(ctx, step[0], step[1:]...); err != nil {
			return err
		}
	}
	return b.installBIOS(b.path(content + "/boot/grub"))
}

// squash makes the folder stick, of what GRUB loads into RAM, and returns the size of a disk for it.
// What matches the patterns in leftOut is no part of that.
func (b builder) squash(ctx context.Context, leftOut ...string) (size int64, _ error) {
	if err := os.Mkdir(b.path("stick"), 0o755); err != nil {
		return 0, err
	}
	args := []string{
		"root", "stick/root.squashfs",
		"-quiet", "-no-progress", "-comp", "zstd", "-Xcompression-level", "5", "-wildcards", "-e", "boot",
	}
	if err := b.runAsRoot(ctx, "mksquashfs", append(args, leftOut...)...); err != nil {
		return 0, err
	}
	info, err := os.Stat(b.path("stick/root.squashfs"))
	if err != nil {
		return 0, err
	}
	if info.Size() > 2<<30 {
		return 0, errors.New("the stick's system is over the limit of 2 GiB, and has to fit in memory; add less to it")
	}
	if err := b.write("stick/root.header", cpioHeader("root.squashfs", info.Size())); err != nil {
		return 0, err
	}
	for _, name := range []string{"vmlinuz", "initrd.img"} {
		file, err := filepath.EvalSymlinks(b.path("root/" + name))
		if err == nil {
			err = os.Rename(file, b.path("stick/"+name))
		}
		if err != nil {
			return 0, err
		}
	}
	if err := os.Rename(b.path("root/boot"), b.path("stick/boot")); err != nil {
		return 0, err
	}
	err = filepath.Walk(b.path("stick"), func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return rootStart + (size*11/10/mib+32)*mib, err
}

// cpioHeader returns what, loaded ahead of a file, makes it part of the initramfs.
// GRUB 2.06 can write one too, but Linux refuses that for lack of a final NUL.
func cpioHeader(name string, size int64) []byte {
	header := []byte("070701")
	// Inode, mode, owner, group, links, time, size, two device numbers, name's size, checksum.
	for _, field := range []int64{1, 0o100400, 0, 0, 1, 0, size, 0, 0, 0, 0, int64(len(name) + 1), 0} {
		header = fmt.Appendf(header, "%08x", field)
	}
	header = append(header, name...)
	return append(header, make([]byte, 4-len(header)%4)...)
}

// installBIOS does the work of grub-bios-setup, which wants a device and root: it
// tells each of GRUB's first two sectors where the next part lies.
func (b builder) installBIOS(grub string) error {
	const (
		coreAt     = 0x5c  // In boot.img.
		driveCheck = 0x66  // In boot.img: a jump that, once gone, copes with a BIOS that misnames the disk.
		codeSize   = 440   // What an MBR leaves for boot.img.
		restAt     = 0x1f4 // In core.img.
	)
	boot, bootErr := os.ReadFile(filepath.Join(grub, "boot.img"))
	core, coreErr := os.ReadFile(filepath.Join(grub, "core.img"))
	if err := errors.Join(bootErr, coreErr); err != nil {
		return err
	}
	if len(boot) != sector || len(core) < sector || len(core) > efiStart-biosStart {
		return errors.New("this suite's GRUB is not laid out as expected; build " + DefaultSuite)
	}
	binary.LittleEndian.PutUint64(boot[coreAt:], biosStart/sector)
	copy(boot[driveCheck:], "\x90\x90")
	binary.LittleEndian.PutUint64(core[restAt:], biosStart/sector+1)
	f, err := os.OpenFile(b.path(diskFile), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, bootErr = f.WriteAt(boot[:codeSize], 0)
	_, coreErr = f.WriteAt(core, biosStart)
	return errors.Join(bootErr, coreErr, f.Close())
}
