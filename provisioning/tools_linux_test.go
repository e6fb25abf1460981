//go:build integration

package provisioning

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestSmallerDevicesSatisfySgdisk(t *testing.T) {
	for _, sector := range []string{"512", "4096"} {
		for _, edit := range []string{"--print", "--hybrid=1", "--resize-table=256"} {
			t.Run(sector+edit, func(t *testing.T) {
				raw := noise(1, 8*mib)
				clear(raw[:mib])
				source := loop(t, fileOf(t, raw), "--sector-size", sector)
				run(t, "sgdisk", "--clear", "-n", "1:1M:+2M", "-n", "2:3M:+4M", edit, source)
				g := captured(t, source)
				target := loop(t, fileOf(t, noise(2, 7*mib+64<<10)), "--sector-size", sector)
				must(g.restore(target, Options{}))
				wantGoodGPT(t, target)
				partitions := func(device string) string { return run(t, "sgdisk", "-i", "1", "-i", "2", device) }
				sameContent := bytes.Equal(must(os.ReadFile(target))[mib:7*mib], raw[mib:7*mib])
				if partitions(target) != partitions(source) || !sameContent {
					t.Error("the partitions differ")
				}
				if !must(g.verify(target, Options{})).Identical {
					t.Error("it does not verify")
				}
			})
		}
	}
}

func TestSmallerDeviceWithAnMBRAndLargeSectors(t *testing.T) {
	raw := noise(1, 4*mib)
	clear(raw[446:510])
	setMBREntry(raw, 0, 0x83, 256, 513)
	const end = (256 + 513) * 4096
	g := captured(t, loop(t, fileOf(t, raw), "--sector-size", "4096"))
	backing := fileOf(t, noise(2, end))
	must(g.restore(loop(t, backing, "--sector-size", "4096"), Options{}))
	wantContent(t, backing, raw[:end])
	wantTooSmall(t, g, end-4096)
}

func TestVeritysetupAcceptsARestoredDisk(t *testing.T) {
	const separate, joined = "-n 1:1M:+16M -n 2:17M:+1M", "-n 1:1M:+17M"
	for name, c := range map[string]struct {
		partitions, format, tune string
		treeElsewhere            bool
	}{
		"own partition":                {partitions: separate},
		"own partition, no superblock": {partitions: separate, format: "--no-superblock"},
		"own partition, SHA-512":       {partitions: separate, format: "--no-superblock --hash=sha512"},
		"own partition, small blocks":  {partitions: separate, format: "--data-block-size=1024"},
		"no partition, no superblock":  {partitions: "-n 1:1M:+16M", format: "--no-superblock"},
		"after ext4":                   {partitions: joined},
		"after ext4, no superblock":    {partitions: joined, format: "--no-superblock"},
		"read-only partition":          {partitions: separate + " -A 1:set:60", treeElsewhere: true},
		"read-only ext4":               {partitions: separate, tune: "read-only", treeElsewhere: true},
	} {
		t.Run(name, func(t *testing.T) {
			veritysetup := func(words string) string {
				return run(t, strings.Fields(fmt.Sprintf("veritysetup --salt=00 %s %s", c.format, words))...)
			}
			data, tree := fileOf(t, bytes.Repeat([]byte("old "), 4*mib)), fileOf(t, nil)
			run(t, "mke2fs", "-q", "-t", "ext4", "-b", "4096", "-E", "nodiscard", data)
			if c.tune != "" {
				run(t, "tune2fs", "-O", c.tune, data)
			}
			header := veritysetup("format " + data + " " + tree)
			root := regexp.MustCompile(`Root hash:\s+(\w+)`).FindStringSubmatch(header)[1]
			source := fileOf(t, make([]byte, 20*mib))
			run(t, strings.Fields("sgdisk "+c.partitions+" "+source)...)
			plant(source, mib, must(os.ReadFile(data)))
			if !c.treeElsewhere {
				plant(source, 17*mib, must(os.ReadFile(tree)))
			}

			target := fileOf(t, nil)
			must(captured(t, source).restore(target, Options{}))
			got := must(os.ReadFile(target))
			if !c.treeElsewhere {
				tree = fileOf(t, got[17*mib:18*mib])
			}
			veritysetup("verify " + fileOf(t, got[mib:17*mib]) + " " + tree + " " + root)
		})
	}
}
