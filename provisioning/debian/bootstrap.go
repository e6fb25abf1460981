package debian

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"playpen/internal/protocol/text"
	"playpen/storage"
)

// Manuals and translations are of no use to a job, and a stick needs drivers only
// for disks, networks and the keyboard. Its screen stays as the firmware set it up.
var (
	unusedFiles   = []string{"/usr/share/man/*", "/usr/share/info/*", "/usr/share/locale/*"}
	unusedModules = []string{
		"sound", "drivers/gpu", "drivers/media", "drivers/infiniband", "drivers/iio", "drivers/comedi",
		"drivers/bluetooth",
	}
	unusedFirmware = []string{"nvidia", "i915", "qca", "ar3k", "cxgb4", "rtl_bt", "intel/ibt-*"}
	aptNetworking  = text.NewPattern(`(?im)^Acquire::(https?::|Check-Valid-Until |Check-Date |Retries |ForceIPv).*\n`)
)

// bootstrap returns the path of a tar file of Debian with the packages installed.
// It holds nothing of one machine, so builds can share it.
func (b builder) bootstrap(ctx context.Context) (string, error) {
	early, err := guestFiles("bootstrap")
	if err == nil {
		_, err = b.pack("bootstrap.tar", early)
	}
	if err != nil {
		return "", err
	}
	args := b.bootstrapArgs()
	recipe := sha256.Sum256(fmt.Appendf(nil, "%q %v", args, early))
	cached, err := filepath.Abs(filepath.Join(b.Cache, fmt.Sprintf("debian-%x.tar", recipe[:12])))
	if err != nil {
		return "", err
	}
	if b.Cache != "" {
		if _, err := os.Stat(cached); err == nil {
			b.Stage("using the packages in " + cached)
			return cached, nil
		}
		if err := storage.MakeDir(b.Cache); err != nil {
			return "", err
		}
	}
	b.Stage("installing Debian " + b.Suite + ", which takes a few minutes")
	// Pass on how this computer reaches the archive. That goes in a file, because a proxy may have a password.
	settings, _ := exec.CommandContext(ctx, "apt-config", "dump").Output()
	if err := b.write("apt.conf", slices.Concat(aptNetworking().FindAll(settings, -1)...)); err != nil {
		return "", err
	}
	if err := b.run(ctx, "mmdebstrap", args...); err != nil {
		return "", fmt.Errorf("%w; check the packages' names, the suite, the mirror and the room in $TMPDIR", err)
	}
	if b.Cache != "" {
		err = copyToCache(b.path("system.tar"), cached)
	}
	return "system.tar", err
}

func (b builder) bootstrapArgs() []string {
	args := []string{
		"--variant=apt", "--architectures=amd64", "--components=main,non-free-firmware", "--format=tar",
		"--include=" + strings.Join(b.packages(), ","), "--aptopt=./apt.conf", "--dpkgopt=force-unsafe-io",
		"--essential-hook=tar-in bootstrap.tar /", `--customize-hook=chroot "$1" /finish`,
	}
	exclude := func(prefix, suffix string, paths []string) {
		for _, path := range paths {
			args = append(args, "--dpkgopt=path-exclude="+prefix+path+suffix)
		}
	}
	exclude("", "", unusedFiles)
	if b.Rescue {
		exclude("*/lib/modules/*/kernel/", "/*", unusedModules)
		exclude("*/lib/firmware/", "*", unusedFirmware)
	}
	args = append(args, b.Suite, "system.tar")
	if b.Mirror != "" {
		args = append(args, b.Mirror)
	}
	return args
}

func copyToCache(from, to string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	draft, err := storage.NewDraftFrom(to, 0o600, f)
	if err != nil {
		return err
	}
	draft.Replace = true
	return storage.Commit(draft)
}
