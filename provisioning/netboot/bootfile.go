package netboot

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"playpen/internal/cli/home"
	"playpen/provisioning/debian"
	"playpen/provisioning/driver"
	"playpen/storage"
)

// A machine's boot file is an uncompressed zip archive, so that its parts change together. They hold no secret.
// Its comment says what it was built from.
const (
	bootFileSuffix = ".zip"

	kernelPart     = "vmlinuz"
	initrdPart     = "initrd.img"
	parametersPart = "parameters"
)

func bootFileOf(m driver.Machine) string { return filepath.Join(m.Dir, m.Name+bootFileSuffix) }

// updateBootFile builds the machine's boot file, unless it is from those options and today's playpen-reimage.
func updateBootFile(ctx context.Context, m driver.Machine, o debian.Options) error {
	self, err := home.Self()
	if err != nil {
		return err
	}
	program, err := storage.MeasureFile(self)
	if err != nil {
		return err
	}
	recipe := storage.RefOf(fmt.Appendf(nil, "%s %q %q", program.Digest, o.Suite, o.Mirror)).Digest.String()
	if old, err := openBootFile(m); err == nil {
		old.Close()
		if old.recipe == recipe {
			return nil
		}
	}
	files, remove, err := m.BuildRescue(ctx, o)
	if err != nil {
		return err
	}
	defer remove()
	if err := storage.MakeDir(m.Dir); err != nil {
		return err
	}
	draft, err := storage.NewDraft(bootFileOf(m), 0o600, func(w io.Writer) error { return pack(w, files, recipe) })
	if err != nil {
		return err
	}
	draft.Replace = true
	return storage.Commit(draft)
}

func pack(w io.Writer, files debian.BootFiles, recipe string) error {
	archive := zip.NewWriter(w)
	add := func(name string, content io.Reader) error {
		part, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err == nil {
			_, err = io.Copy(part, content)
		}
		return err
	}
	addFile := func(name, path string) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		return add(name, f)
	}
	return errors.Join(
		addFile(kernelPart, files.Kernel), addFile(initrdPart, files.Initrd),
		add(parametersPart, strings.NewReader(files.Parameters)), archive.SetComment(recipe), archive.Close())
}

// A bootFile is open, so a setup that replaces it does not disturb a reset.
type bootFile struct {
	*zip.ReadCloser
	recipe, parameters string
}

func openBootFile(m driver.Machine) (*bootFile, error) {
	explain := func(err error) error {
		return fmt.Errorf("its boot files cannot be read (%w); run `playpen-reimage setup --driver netboot %s`", err, m.Name)
	}
	archive, err := zip.OpenReader(bootFileOf(m))
	if err != nil {
		return nil, explain(err)
	}
	var parameters []byte
	part, err := archive.Open(parametersPart)
	if err == nil {
		parameters, err = storage.ReadLimited(part, parametersPart, 1024)
	}
	if err != nil {
		archive.Close()
		return nil, explain(err)
	}
	return &bootFile{archive, archive.Comment, string(parameters)}, nil
}

// Unused returns the paths of the boot files in dir whose machines are gone.
func Unused(dir string, isGone func(machine string) bool) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if machine, isBootFile := strings.CutSuffix(e.Name(), bootFileSuffix); isBootFile && isGone(machine) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}

// loaders are iPXE for each kind of firmware.
type loaders struct{ BIOS, UEFI []byte }

// loaderDirs are where Debian, Fedora and Arch install iPXE.
var loaderDirs = []string{"/usr/lib/ipxe", "/usr/share/ipxe", "/usr/share/ipxe/x86_64"}

// readLoaders reads the installed iPXE. Both files use the firmware's own driver for the network card.
func readLoaders() (l loaders, _ error) {
	read := func(names ...string) []byte {
		for _, name := range names {
			for _, dir := range loaderDirs {
				if data, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
					return data
				}
			}
		}
		return nil
	}
	l = loaders{BIOS: read("undionly.kkpxe", "undionly.kpxe"), UEFI: read("snponly.efi", "ipxe-snponly-x86_64.efi")}
	if l.BIOS == nil || l.UEFI == nil {
		return l, errors.New("iPXE's undionly.kkpxe and snponly.efi are not installed; run `sudo apt install ipxe`")
	}
	return l, nil
}
