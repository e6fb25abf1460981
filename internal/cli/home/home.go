// Package home knows where a host and a runner keep their state, and reads their settings.
package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"playpen/storage/share"
)

// A Host is the absolute path of a host's folder.
type Host string

// FindHost returns $PLAYPEN_HOME or the platform's usual place. It need not exist.
func FindHost() (Host, error) {
	dir, err := find("PLAYPEN_HOME", "playpen")
	return Host(dir), err
}

// OpenHost is FindHost for commands that need `playpen init` to have been run.
func OpenHost() (Host, error) {
	h, err := FindHost()
	if err != nil {
		return h, err
	}
	return h, h.CheckSetUp()
}

// CheckSetUp returns an error unless `playpen init` has been run.
func (h Host) CheckSetUp() error {
	if !h.Exists() {
		return fmt.Errorf("%s is not set up as a host; run `playpen init`, or try `playpen run --local FILE`", h)
	}
	return nil
}

// Exists reports whether Init has finished here.
func (h Host) Exists() bool {
	_, err := os.Stat(h.ConfigFile())
	return !errors.Is(err, fs.ErrNotExist)
}

func (h Host) path(name string) string { return filepath.Join(string(h), name) }

// ConfigFile is the path of the settings.
func (h Host) ConfigFile() string { return h.path("config.toml") }

// Keys is the folder of all private and public keys.
func (h Host) Keys() Keys { return Keys(h.path("keys")) }

// Share is what the host serves.
func (h Host) Share() share.Share { return share.Share(h.path("share")) }

// Bucket is the embedded bucket's folder.
func (h Host) Bucket() string { return h.path("bucket") }

// Ledger is the path of the database.
func (h Host) Ledger() string { return h.path("ledger.db") }

// Spool is the folder for the logs of unfinished runs.
func (h Host) Spool() string { return h.path("spool") }

// Digests is the folder that remembers the digests of unchanged input files.
func (h Host) Digests() string { return h.path("digests") }

// Landed is the folder that records which files Playpen put in which output folder.
func (h Host) Landed() string { return h.path("landed") }

// Sources holds, for each workspace that was started from a folder, a record of what it was sent.
func (h Host) Sources() string { return h.path("sources") }

// Socket is where playpen-serve listens for playpen.
func (h Host) Socket() string { return h.path("serve.sock") }

// Pool is the folder of a pool of local VMs, or with no name that of all.
func (h Host) Pool(name string) string { return filepath.Join(h.path("vms"), name) }

// Netboot is the folder of the boot files of machines that are reset over the network.
func (h Host) Netboot() string { return h.path("netboot") }

// RelaySlots is the folder that counts a local VM's connections.
func (h Host) RelaySlots(machine string) string { return filepath.Join(h.path("relays"), machine) }

// LocalRunner is the folder of the runner that serves --local.
func (h Host) LocalRunner() Runner { return Runner(h.path("local-runner")) }

// LocalLog is the log of a playpen-serve that --local started.
func (h Host) LocalLog() string { return h.path("local.log") }

// LocalCaller describes the limits and priorities under which --local last started a playpen-serve.
func (h Host) LocalCaller() string { return h.path("local.caller") }

// A Runner is the absolute path of a runner's folder.
type Runner string

// FindRunner returns $PLAYPEN_RUNNER_HOME or the platform's usual place. It need not exist.
func FindRunner() (Runner, error) {
	if os.Getenv("PLAYPEN_RUNNER_HOME") == "" && os.Geteuid() == 0 && runtime.GOOS == "linux" {
		return "/var/lib/playpen-runner", nil
	}
	dir, err := find("PLAYPEN_RUNNER_HOME", "playpen-runner")
	return Runner(dir), err
}

// RunnerOf returns the usual place on Linux for the user with that home folder.
func RunnerOf(userHome string) Runner {
	return Runner(filepath.Join(userHome, ".local", "share", "playpen-runner"))
}

// Identity is the path of the machine's key and pins.
func (r Runner) Identity() string { return filepath.Join(string(r), "identity.json") }

// ConfigFile is the path of the runner's settings, which need not exist.
func (r Runner) ConfigFile() string { return filepath.Join(string(r), "config.toml") }

func find(variable, name string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, name), nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set $%s to the folder to use", err, variable)
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(user, "Library", "Application Support", name), nil
	}
	return filepath.Abs(filepath.Join(user, ".local", "share", name))
}
