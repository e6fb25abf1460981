package rescue

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
)

const label = "stick"

// sysfs makes disks from "NAME [usb] [label] [ro] [empty] [virtual]".
func sysfs(disks ...string) fs.FS {
	sys := fstest.MapFS{}
	for _, disk := range disks {
		words := strings.Fields(disk)
		pick := func(word, with, without string) string {
			if slices.Contains(words, word) {
				return with
			}
			return without
		}
		dir := "devices/" + pick("usb", "usb1/", "ata1/") + words[0]
		sys["block/"+words[0]] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../" + dir)}
		for name, value := range map[string]string{
			"size": pick("empty", "0", "2048"), "ro": pick("ro", "1", "0"),
			pick("virtual", "other", "device/model"): "Disk\x1b[2J",
			words[0] + "3/uevent":                    "PARTN=3\nPARTNAME=" + pick("label", label, label+"y"),
		} {
			sys[dir+"/"+name] = &fstest.MapFile{Data: []byte(value + "\n")}
		}
	}
	return sys
}

type noBar struct{}

func (noBar) Update(string, int64, int64) {}
func (noBar) Clear()                      {}

func TestTheDiskIsNeverTheStickNorAGuess(t *testing.T) {
	for name, c := range map[string]struct {
		disks       []string
		typed, want string
	}{
		"one disk": {[]string{"sda usb label", "sdb"}, "", "/dev/sdb"},
		"what is no disk": {[]string{"loop0 virtual", "mmcblk0", "mmcblk0boot0", "sda empty", "sdb ro", "sr0"},
			"", "/dev/mmcblk0"},
		"only the stick":                 {[]string{"sda usb label"}, "1\n", ""},
		"a stick that is not on USB":     {[]string{"vda label", "vdb"}, "", "/dev/vdb"},
		"a disk that poses as the stick": {[]string{"sda label", "sdb usb label"}, "", "/dev/sda"},
		"two disks, one chosen":          {[]string{"nvme0n1", "sda usb label", "sdb"}, "2\n", "/dev/sdb"},
		"two disks, no answer":           {[]string{"sda", "sdb"}, "\n", ""},
		"two disks, a wrong answer":      {[]string{"sda", "sdb", "sdc usb label"}, "3\n", ""},
		"a lone USB disk, not chosen":    {[]string{"sda usb"}, "\n", ""},
		"a lone USB disk, chosen":        {[]string{"sda usb"}, "1\n", "/dev/sda"},
	} {
		var screen strings.Builder
		m := Menu{In: strings.NewReader(c.typed), Out: &screen, Bar: noBar{}}
		m.Disks = func() ([]Disk, error) { return Disks(sysfs(c.disks...), label) }
		disk, err := m.chooseDisk(t.Context())
		if disk.Path != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s: got %q and %v, want %q", name, disk.Path, err, c.want)
		}
		if strings.Contains(screen.String(), "\x1b") {
			t.Errorf("%s: a model reached the terminal as it was", name)
		}
	}
}

func TestTheMenuRunsOnlyWhatItOffers(t *testing.T) {
	var screen strings.Builder
	var ran []string
	m := Menu{
		Identity: uplink.Identity{Addresses: []string{"old:7022"}},
		In:       strings.NewReader("restore --yes\nreboot now\nhost new\n poweroff \n"), Out: &screen, Bar: noBar{},
		Typed: func() {},
		Run: func(program string, args ...string) error {
			ran = append(append(ran, program), args...)
			return nil
		},
	}
	m.Serve(t.Context())
	if !slices.Equal(ran, []string{"systemctl", "poweroff", "--force"}) ||
		!slices.Equal(m.Identity.Addresses, []string{"new:7022"}) {
		t.Errorf("ran %q, with the host at %q", ran, m.Identity.Addresses)
	}
}

func TestOnlyTheOneDiskWithTheSerialNumberIsRestored(t *testing.T) {
	for _, c := range []struct{ serials, recorded, want string }{
		{"A1,B2", "b2", "1"}, {"A1", "B2", ""}, {"A1", "A", ""}, {"A1,A1", "A1", ""}, {",A1", "", ""},
	} {
		var disks []Disk
		for i, serial := range strings.Split(c.serials, ",") {
			disks = append(disks, Disk{Path: strconv.Itoa(i), Disk: job.Disk{Serial: serial}})
		}
		if got, err := withSerial(disks, c.recorded); got.Path != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%+v: got %q and %v", c, got.Path, err)
		}
	}
}

func TestAStickIsNoticedUntilItIsOut(t *testing.T) {
	for disk, want := range map[string]bool{"sdb usb label": true, "sdb usb label ro": true, "sdb usb": false} {
		if hasStick(sysfs("sda", disk), label) != want {
			t.Errorf("%s: want %t", disk, want)
		}
	}
	if disks, err := Disks(sysfs("sda label"), ""); err != nil || len(disks) != 1 {
		t.Errorf("with no stick, a label hides a disk: %v, %v", disks, err)
	}
}
