// Package debian makes raw disks that boot Debian by BIOS and by UEFI: a machine's
// system, and a rescue stick that runs from RAM.
//
// The folder guest holds what Playpen adds to Debian, laid out as on the disk:
// bootstrap is in place while packages are installed, common goes on every disk,
// and machine or rescue on that kind. A file that starts with #! is executable.
// Playpen's program, and a machine's playpen-runner.service, come from the caller.
package debian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/uuid"

	"playpen/internal/protocol/text"
)

// The defaults of Options.
const (
	DefaultSuite = "trixie"
	DefaultSize  = 16 << 30
)

// StickLabel is the name of the GPT partition by which a rescue stick is known.
const StickLabel = "playpen-rescue"

// BuildIDFile is where a built system keeps the ID of its build, by which its host knows which image it runs.
const BuildIDFile = "/etc/playpen-build"

// Options say what goes on a disk.
type Options struct {
	// Rescue asks for a stick, which is as large as it needs to be, in place of a system of Size bytes.
	Rescue bool
	Size   int64

	Suite string
	// Mirror is the URL of a Debian archive. Without one, Debian's own is used, with its security updates.
	Mirror   string
	Packages []string
	Hostname string
	// Files are added last, in order, in place of whatever has their path.
	Files []File
	WiFi  *WiFi
	// Script, if set, is run as root in the finished system.
	Script []byte

	// Cache, if set, is a folder that keeps the installed packages for the next build with the same ones.
	Cache string
	// Stage is told what is being done. It must be set.
	Stage func(string)
}

var (
	basePackages = []string{
		"linux-image-amd64", "initramfs-tools", "zstd", "grub-pc-bin", "grub-efi-amd64-bin",
		"systemd-sysv", "systemd-resolved", "udev", "dbus", "iproute2", "e2fsprogs",
	}
	machinePackages = []string{"python3", "python3-pip", "python3-venv", "ca-certificates", "procps", "fdisk"}
	wifiPackages    = []string{
		"wpasupplicant", "wireless-regdb",
		"firmware-iwlwifi", "firmware-atheros", "firmware-realtek", "firmware-brcm80211", "firmware-misc-nonfree",
	}

	packageName = text.NewPattern(`^[a-z0-9][a-z0-9+.-]+$`)
	mirrorURL   = text.NewPattern(`^https?://[!-~]+$`)
)

func (o Options) packages() []string {
	all := slices.Concat(basePackages, o.Packages)
	if !o.Rescue {
		all = append(all, machinePackages...)
	}
	if o.Rescue || o.WiFi != nil {
		all = append(all, wifiPackages...)
		if o.Suite != "bookworm" { // There this firmware is still in firmware-misc-nonfree.
			all = append(all, "firmware-mediatek")
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Supported says why this computer cannot build, whatever the options.
func Supported() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return errors.New("building a bootable disk needs Linux on x86-64; " +
			"run this on such a computer, or in a virtual machine")
	}
	return nil
}

func (o Options) check() error {
	for _, name := range o.Packages {
		if !packageName().MatchString(name) {
			return fmt.Errorf("%.80q is not the name of a Debian package; give one such as python3-numpy", name)
		}
	}
	switch {
	case !packageName().MatchString(o.Suite):
		return fmt.Errorf("%.80q is not a Debian suite; give one such as %s", o.Suite, DefaultSuite)
	case o.Mirror != "" && !mirrorURL().MatchString(o.Mirror):
		return fmt.Errorf("%.200q is not a mirror; give a URL such as http://deb.debian.org/debian", o.Mirror)
	case !o.Rescue && (o.Size < 2<<30 || o.Size > 2<<40):
		return fmt.Errorf("a size of %d bytes is outside the limits; give one from 2GiB to 2TiB", o.Size)
	}
	return nil
}

// A Disk is what Build has made.
type Disk struct {
	Path string
	// Versions has the version of each Debian package, as it was before the Script ran.
	Versions map[string]string
}

// Build makes a sparse disk in dir. The caller gives an empty
// folder that others cannot read, since Files may be secret, and removes it afterwards.
func Build(ctx context.Context, dir string, o Options) (disk Disk, _ error) {
	b, err := install(ctx, dir, o, "making the disk")
	if err != nil {
		return disk, err
	}
	if disk.Versions, err = b.installedVersions(); err != nil {
		return disk, err
	}
	disk.Path = b.path(diskFile)
	if err := b.makeDisk(ctx); err != nil || o.Script == nil {
		return disk, err
	}
	return disk, b.runScript(ctx)
}

// packageVersion matches a package's name and then its version in dpkg's records.
var packageVersion = text.NewPattern(`(?ms)^Package: (\S+)$.*?^Version: (\S+)$`)

func (b builder) installedVersions() (map[string]string, error) {
	records, err := os.ReadFile(b.path("root/var/lib/dpkg/status"))
	versions := map[string]string{}
	for _, match := range packageVersion().FindAllSubmatch(records, -1) {
		versions[string(match[1])] = string(match[2])
	}
	return versions, err
}

// install puts the whole system in the folder root of dir. Once the packages are there, the build's stage is next.
func install(ctx context.Context, dir string, o Options, next string) (builder, error) {
	b := builder{Options: o, dir: dir, rootID: uuid.NewString()}
	if err := o.check(); err != nil {
		return b, err
	}
	// This comes before the long work, so that a mistyped path is reported at once.
	folders, err := b.packAdditions()
	if err != nil {
		return b, err
	}
	if err := b.findTools(); err != nil {
		return b, err
	}
	system, err := b.bootstrap(ctx)
	if err != nil {
		return b, err
	}
	o.Stage(next)
	return b, b.unpack(ctx, system, folders)
}

// A builder is one build. Tools run in dir, and are given only names within it.
type builder struct {
	Options
	dir string
	// rootID is the GUID of the third partition.
	rootID string
}

func (b builder) path(name string) string { return filepath.Join(b.dir, name) }

func (b builder) write(name string, data []byte) error {
	return os.WriteFile(b.path(name), data, 0o600)
}

// hostname returns a name that the kernel and DNS both accept.
func (o Options) hostname() string {
	name := strings.NewReplacer("_", "-", ".", "-").Replace(o.Hostname[:min(len(o.Hostname), 63)])
	return cmp.Or(strings.Trim(name, "-"), "playpen")
}
