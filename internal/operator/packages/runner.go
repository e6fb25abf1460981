package packages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/version"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// AddRunner signs this host's runners as an upgrade for those machines, and returns its pin and their release.
func (s Store) AddRunner(ctx context.Context, machines []string) (pin storage.Digest, release string, _ error) {
	end, err := s.begin(ctx, share.Runners, job.UpgradeName)
	if err != nil {
		return pin, "", err
	}
	defer end()
	runners, missing := home.Runners()
	if len(runners) == 0 {
		return pin, "", errors.Join(missing...)
	}
	if release, err = releaseOf(ctx, runners); err != nil {
		return pin, "", err
	}
	entries, err := s.storeRunners(ctx, runners)
	if err != nil {
		return pin, "", err
	}
	files, err := s.storeIndex(ctx, job.UpgradeName, entries)
	if err != nil {
		return pin, "", err
	}
	pin, err = s.publish(ctx, job.Upgrade{Files: files, Release: release, Machines: machines, Signed: time.Now().UTC()})
	return pin, release, err
}

// releaseOf asks the runner that this computer can start. The others came with it, or else with this program.
func releaseOf(ctx context.Context, runners map[string]string) (string, error) {
	path, isNative := runners[runtime.GOARCH]
	if runtime.GOOS != "linux" || !isNative {
		return version.String(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	said, err := exec.CommandContext(ctx, path, "--version").Output()
	release := strings.TrimSpace(strings.TrimPrefix(string(said), "playpen-runner "))
	if err != nil || !version.IsValid(release) {
		return "", fmt.Errorf("%s does not report its version, so it was not signed; install Playpen here again", path)
	}
	return release, nil
}

func (s Store) storeRunners(ctx context.Context, runners map[string]string) (entries []tree.Entry, _ error) {
	batch, err := s.Client.Share.Blobs().Begin()
	if err != nil {
		return nil, err
	}
	defer batch.Discard()
	for _, arch := range slices.Sorted(maps.Keys(runners)) {
		program, err := storage.ReadFile(runners[arch], 1<<30)
		if err != nil {
			return nil, err
		}
		content, err := batch.AddBytes(ctx, program)
		if err != nil {
			return nil, err
		}
		entries = append(entries, tree.Entry{Path: arch, Kind: tree.File, Content: content})
	}
	return entries, batch.Commit()
}
