//go:build linux

package main

import (
	"context"
	"fmt"
	"os"

	"playpen/internal/cli/home"
	"playpen/internal/machine/uplink"
	"playpen/provisioning/qemu/guest"
	"playpen/storage"
)

// joinAsGuest joins with the invitation that the qemu driver hands in, unless this VM has already.
func joinAsGuest(ctx context.Context) error {
	dir, err := home.FindRunner()
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir.Identity()); err == nil {
		return nil
	}
	handover, err := guest.Await(ctx)
	if err != nil {
		return err
	}
	if err := storage.WriteFile(dir.ConfigFile(), fmt.Appendf(nil, "allow_unconfined = %t\n", handover.Unconfined), 0o600); err != nil {
		return err
	}
	_, err = uplink.Join(ctx, handover.Invitation, "", dir.Identity())
	return err
}
