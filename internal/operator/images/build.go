package images

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/cli/service"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/provisioning"
	"playpen/provisioning/debian"
	"playpen/storage"
)

// Where a disk keeps Playpen's programs, and the runner's folder.
const (
	programDir = "/usr/local/bin/"
	runnerDir  = "/var/lib/playpen-runner"
)

// A System describes the Debian system of an image or a rescue stick.
type System struct {
	// Options are the user's own. Playpen's files are added to them, and the Wi-Fi password is read from Stdin.
	debian.Options
	Stdin io.Reader
	// For, if set, names the machine that gets an identity on the disk, which NewIdentity makes.
	For         *string
	NewIdentity IdentityFunc
	// AllowUnconfined lets the runner of an image take jobs that have no sandbox.
	AllowUnconfined bool
	// SSHKeys may log in to an image as root. Each is a line of authorized_keys.
	SSHKeys []string

	// These are set by a rebuild.
	givenFiles    []string
	knowsPassword bool
}

// Build makes a bootable image with the runner in it.
func Build(
	ctx context.Context, c *client.Client, out console.Printer, name string, s System,
) (none catalog.Summary, _ error) {
	image, err := prepare(c, out, name)
	if err != nil {
		return none, err
	}
	dir, removeDir, err := newBuildDir(ctx, c.Home)
	if err != nil {
		return none, err
	}
	defer removeDir()
	recipe, err := s.addRunner(ctx, out, dir)
	if err != nil {
		return none, err
	}
	if err := checkNoPasswordServed(c, name, s.WiFi); err != nil {
		return none, err
	}
	var key machineKey
	if err := checkOwner(c, name, *cmp.Or(s.For, new(""))); err != nil { // Better now than after the build.
		return none, err
	}
	if s.For != nil {
		if key, err = s.addIdentity(c); err != nil {
			return none, err
		}
		public, err := ssh.NewPublicKey(key.public)
		if err != nil {
			return none, err
		}
		image.machine, recipe.Key = key.machine, hex.EncodeToString(public.Marshal())
	}
	built, remove, err := build(ctx, c, debian.Build, s.Options)
	if err != nil {
		return none, err
	}
	defer remove()
	recipe.Versions, image.recipe = built.Versions, &recipe
	return image.store(ctx, func(sink provisioning.Sink) (*provisioning.Index, error) {
		if err := keepIngredients(ctx, c.Share.Blobs(), recipe, dir, s.Script); err != nil {
			return nil, err
		}
		index, err := provisioning.Capture(ctx, sink, built.Path, provisioning.CaptureOptions{Progress: image.bar.Update})
		if err == nil {
			// The host then knows that a runner which was restored from this image remembers no run.
			err = c.Apply(ctx, ledger.Change{Built: []storage.Digest{index.Image(name).Index.Digest}})
		}
		if err == nil && s.For != nil {
			err = fleet.Enrol(ctx, c, key.machine, key.public, false)
		}
		return index, err
	})
}

// addRunner makes s a system that takes jobs, and returns its recipe. The user's files are packed into dir.
func (s *System) addRunner(ctx context.Context, out console.Printer, dir string) (ledger.Recipe, error) {
	recipe, err := s.writeRecipe(dir)
	if err != nil {
		return recipe, err
	}
	if err := s.complete(ctx, out, "playpen-runner"); err != nil {
		return recipe, err
	}
	if s.WiFi != nil {
		recipe.WiFi, recipe.WiFiPassword = s.WiFi.SSID, s.WiFi.Password
	}
	runner := service.Runner{Program: programDir + "playpen-runner", Dir: runnerDir}
	if s.AllowUnconfined {
		runner.Args = []string{"--allow-unconfined"}
	}
	unit, err := runner.Unit()
	own := []debian.File{
		{Path: service.RunnerUnitFile, Data: unit, Mode: 0o644},
		{Path: debian.BuildIDFile, Data: []byte(recipe.Build + "\n"), Mode: 0o644},
	}
	if len(s.SSHKeys) > 0 {
		keys := []byte(strings.Join(s.SSHKeys, "\n") + "\n")
		own = append(own, debian.File{Path: "/root/.ssh/authorized_keys", Data: keys, Mode: 0o600})
		s.Packages = slices.Concat(s.Packages, []string{"openssh-server"})
	}
	s.Files = append(own, s.Files...)
	return recipe, err
}

// A Stick is the file of a rescue stick.
type Stick struct {
	File string `json:"file"`
	For  string `json:"for"`
	Size int64  `json:"size"`
}

// MakeStick writes a rescue stick for the machine s.For, which must be set, to a new file.
func MakeStick(ctx context.Context, c *client.Client, out console.Printer, file string, s System) (Stick, error) {
	stick := Stick{File: file}
	if err := checkNewFile(file); err != nil {
		return stick, err
	}
	if err := s.complete(ctx, out, "playpen-reimage"); err != nil {
		return stick, err
	}
	if err := c.Home.CheckSetUp(); err != nil {
		return stick, err
	}
	key, err := s.addIdentity(c)
	if err != nil {
		return stick, err
	}
	s.Rescue, stick.For = true, key.machine
	built, remove, err := build(ctx, c, debian.Build, s.Options)
	if err != nil {
		return stick, err
	}
	defer remove()
	disk, err := os.Open(built.Path)
	if err != nil {
		return stick, err
	}
	defer disk.Close()
	draft, err := storage.NewDraft(file, 0o600, func(w io.Writer) (err error) {
		stick.Size, err = io.Copy(w, disk)
		return err
	})
	if err != nil {
		return stick, err
	}
	defer draft.Discard()
	if err := fleet.Enrol(ctx, c, key.machine, key.public, true); err != nil {
		return stick, err
	}
	return stick, storage.Commit(draft)
}

// BuildRescue makes a rescue system that holds no key, to be booted over the network. The caller removes it after use.
func BuildRescue(
	ctx context.Context, c *client.Client, out console.Printer, o debian.Options,
) (none debian.BootFiles, remove func(), _ error) {
	s := System{Options: o}
	if err := s.complete(ctx, out, "playpen-reimage"); err != nil {
		return none, nil, err
	}
	return build(ctx, c, debian.BuildBootFiles, s.Options)
}

func checkNewFile(path string) error {
	_, err := os.Lstat(path)
	if err == nil {
		return fmt.Errorf("%s exists; name a new file, and write that to the stick afterwards", path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%w; check the path", err)
	}
	return nil
}

// complete adds one of Playpen's programs, ahead of the user's files, and the Wi-Fi password.
func (s *System) complete(ctx context.Context, out console.Printer, program string) error {
	if err := debian.Supported(); err != nil {
		return err
	}
	path, err := home.LinuxProgram(program, "amd64")
	if err != nil {
		return err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	s.Files = slices.Insert(s.Files, 0, debian.File{Path: programDir + program, Data: binary, Mode: 0o755})
	s.Stage = out.Note
	if s.WiFi != nil && !s.knowsPassword {
		s.WiFi.Password, err = wifiPassword(ctx, s.Stdin, out.Stderr, s.WiFi.SSID)
	}
	return err
}

// build calls a builder of package debian in a private folder of the host. The caller removes the result after use.
func build[Result any](
	ctx context.Context, c *client.Client,
	builder func(context.Context, string, debian.Options) (Result, error), o debian.Options,
) (result Result, remove func(), _ error) {
	// Find out before the long work whether its result could be recorded.
	if err := c.Apply(ctx, ledger.Change{}); err != nil {
		return result, nil, err
	}
	dir, remove, err := newBuildDir(ctx, c.Home)
	if err != nil {
		return result, nil, err
	}
	if result, err = builder(ctx, dir, o); err != nil {
		remove()
	}
	return result, remove, err
}

// newBuildDir returns a folder that is locked until it is removed, which tells gc that it is in use.
func newBuildDir(ctx context.Context, host home.Host) (dir string, remove func(), _ error) {
	release, err := host.Share().Hold(ctx)
	if err != nil {
		return "", nil, err
	}
	defer release()
	if dir, err = os.MkdirTemp(string(host), "build-"); err != nil {
		return "", nil, err
	}
	lock, err := storage.TryLock(dir)
	return dir, func() {
		_ = os.RemoveAll(dir)
		lock.Close()
	}, err
}
