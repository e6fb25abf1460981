//go:build integration

package provisioning

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func run(t rapid.TB, words ...string) string {
	t.Helper()
	out, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", words, err, out)
	}
	return strings.TrimSpace(string(out))
}

// loop returns a new loop device on a file that the test made.
func loop(t *testing.T, file string, flags ...string) string {
	device := run(t, append([]string{"losetup", "--find", "--show", file}, flags...)...)
	t.Cleanup(func() { run(t, "losetup", "--detach", device) })
	return device
}

func wantGoodGPT(t rapid.TB, device string) {
	t.Helper()
	out := run(t, "sgdisk", "-v", device)
	if !strings.Contains(out, "No problems found") || strings.Contains(out, "Warning") {
		t.Fatalf("sgdisk is not content:\n%s", out)
	}
}

func TestAnyDamageToADeviceIsRepaired(t *testing.T) {
	raw := sampleDisk()
	g := captured(t, loop(t, fileOf(t, raw), "--read-only"))
	for _, size := range []int64{diskSize, diskSize + 5*mib + 512} {
		// sgdisk says what a larger disk should hold, except that it leaves the old backup behind.
		model := fileOf(t, g.expected(raw))
		if size > diskSize {
			check(os.Truncate(model, size))
			run(t, "sgdisk", "--move-second-header", model)
			plant(model, diskSize-33*512, make([]byte, 33*512))
		}
		want := must(os.ReadFile(model))
		backing := fileOf(t, noise(1, int(size)))
		device := loop(t, backing)
		rapid.Check(t, func(t *rapid.T) {
			damage(t, device, size)
			must(g.restore(device, Options{}))
			got := must(os.ReadFile(backing))
			// No firmware reads the protective entry's last cylinder, head and sector.
			if copy(got[451:454], want[451:454]); !bytes.Equal(got, want) {
				t.Fatal("the disk differs from the image")
			}
			if r := must(g.verify(device, Options{})); !r.Identical {
				t.Fatalf("verify: %+v", r)
			}
		})
		wantGoodGPT(t, device)
	}
}

func TestLargeSectors(t *testing.T) {
	file := fileOf(t, noise(1, 8*mib))
	source := loop(t, file, "--sector-size", "4096")
	run(t, "sgdisk", "-n", "1:1M:+4M", source)
	g := captured(t, source)
	if other := captured(t, fileOf(t, must(os.ReadFile(file)))); other.index.ref != g.index.ref {
		t.Error("a file of the disk gives another image")
	}
	target := loop(t, fileOf(t, noise(2, 12*mib)), "--sector-size", "4096")
	must(g.restore(target, Options{}))
	wantGoodGPT(t, target)
	if !must(g.verify(target, Options{})).Identical {
		t.Error("it differs")
	}
}

func TestUnfitDevicesAreRefused(t *testing.T) {
	g := captured(t, fileOf(t, sampleDisk()))
	for want, arrange := range map[string]func(t *testing.T, file string) string{
		"too small":   func(t *testing.T, file string) string { return loop(t, file, "--sizelimit", "8M") },
		"sector size": func(t *testing.T, file string) string { return loop(t, file, "--sector-size", "4096") },
		"read-only;":  func(t *testing.T, file string) string { return loop(t, file, "--read-only") },
		"in use behind": func(t *testing.T, file string) string {
			loop(t, file)
			return file
		},
		"in use behind /dev/loop": func(t *testing.T, file string) string {
			loop(t, file, "--offset", "1M")
			return loop(t, file)
		},
		"such as a virtual machine": func(t *testing.T, file string) string {
			f := must(os.Open(file))
			t.Cleanup(func() { f.Close() })
			check(unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 100, Len: 1}))
			return loop(t, file)
		},
		"another program": func(t *testing.T, file string) string {
			f := must(os.Open(file))
			t.Cleanup(func() { f.Close() })
			check(unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 100, Len: 1}))
			return file
		},
		"mounted": func(t *testing.T, file string) string {
			device, dir := loop(t, file), t.TempDir()
			run(t, "mke2fs", "-q", "-t", "ext4", device)
			run(t, "mount", "-o", "ro", device, dir)
			t.Cleanup(func() { run(t, "umount", dir) })
			_, err := Capture(t.Context(), newMemory(), device, CaptureOptions{})
			wantError(t, err, "mounted")
			return device
		},
	} {
		t.Run(want, func(t *testing.T) {
			file := fileOf(t, noise(1, diskSize))
			target := arrange(t, file)
			before := must(os.ReadFile(file))
			_, err := g.restore(target, Options{})
			wantError(t, err, want)
			wantContent(t, file, before)
		})
	}
}

func TestVerifyReadsPastTheCache(t *testing.T) {
	raw := noise(1, mib)
	g, backing := captured(t, fileOf(t, raw)), fileOf(t, raw)
	device := loop(t, backing)
	defer must(os.Open(device)).Close() // The last close would empty the cache.
	wantContent(t, device, raw)
	plant(backing, mib/2, []byte("behind the cache"))
	if must(g.verify(device, Options{})).Identical {
		t.Error("verify believed the cache")
	}
}

func TestFreeSpaceAgreesWithE2fsprogs(t *testing.T) {
	root, content := t.TempDir(), noise(1, 3*mib)
	check(os.WriteFile(filepath.Join(root, "file"), content, 0o600))
	for _, options := range []string{
		"-t ext4 -b 4096 -g 2048", "-t ext4 -b 1024", "-t ext4 -b 2048 -g 2048 -O ^64bit", "-t ext4 -O ^flex_bg",
		"-t ext4 -O ^metadata_csum,uninit_bg", "-t ext4 -O sparse_super2,metadata_csum_seed",
		"-t ext3", "-t ext2 -O ^sparse_super,^resize_inode",
	} {
		t.Run(options, func(t *testing.T) {
			source, target := fileOf(t, bytes.Repeat([]byte("old "), 16*mib)), fileOf(t, nil)
			run(t, strings.Fields(fmt.Sprintf("mke2fs -q -E nodiscard %s -d %s %s", options, root, source))...)
			g := captured(t, source)
			var got, want []string
			facts := run(t, "dumpe2fs", source)
			block := must(strconv.ParseInt(regexp.MustCompile(`Block size: +(\d+)`).FindStringSubmatch(facts)[1], 10, 64))
			for _, e := range g.index.doc.Ranges {
				for at := e.Offset; e.Kind == kindFree && at < e.End(); at += block {
					got = append(got, fmt.Sprint(at/block))
				}
			}
			for _, group := range regexp.MustCompile(`  Free blocks: (.*)`).FindAllStringSubmatch(facts, -1) {
				for _, span := range regexp.MustCompile(`(\d+)(?:-(\d+))?`).FindAllStringSubmatch(group[1], -1) {
					first := must(strconv.Atoi(span[1]))
					last, _ := strconv.Atoi(span[2])
					for n := first; n <= max(first, last); n++ {
						want = append(want, fmt.Sprint(n))
					}
				}
			}
			if len(want) == 0 || strings.Join(got, " ") != strings.Join(want, " ") {
				t.Errorf("%d blocks are free, dumpe2fs has %d; kept whole: %q", len(got), len(want), g.whole)
			}
			must(g.restore(target, Options{}))
			run(t, "e2fsck", "-fn", target)
			run(t, "debugfs", "-R", "dump file "+target+".file", target)
			wantContent(t, target+".file", content)
		})
	}
}

func TestWhatQemuImgWrites(t *testing.T) {
	raw := fileOf(t, append(sampleDisk(), noise(1, mib+512)...))
	want := captured(t, raw).index.ref
	for _, flags := range []string{
		"", "-c", "-c -o compression_type=zstd", "-o compat=0.10", "-c -o cluster_size=2M", "-o cluster_size=512",
	} {
		run(t, strings.Fields(fmt.Sprintf("qemu-img convert -O qcow2 %s %s %[2]s.qcow2", flags, raw))...)
		if captured(t, raw+".qcow2").index.ref != want {
			t.Errorf("qcow2 made with %q gives another image", flags)
		}
	}
}
