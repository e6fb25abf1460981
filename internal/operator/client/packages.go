package client

import (
	"context"
	"errors"
	"fmt"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// Package returns a wheel set or a container, verified. One that is not there matches share.ErrNotFound.
func Package[T job.Package](ctx context.Context, c *Client, spelling string) (v signing.Verified[T], _ error) {
	name, err := share.ParseName(spelling)
	if err != nil {
		return v, err
	}
	kind := (*new(T)).Kind()
	item, err := c.Share.Lookup(kind, name)
	if errors.Is(err, share.ErrNotFound) {
		return v, fmt.Errorf("%w; `playpen %s list` shows what is, and `playpen %[2]s add` adds to it", err, kind)
	} else if err != nil {
		return v, err
	}
	key, err := c.Home.Keys().PublicKey(home.SigningKey)
	if err != nil {
		return v, err
	}
	if !name.IsPinned() {
		name = item.Pinned
	}
	bundle, err := storage.ReadAll(ctx, c.Share.Blobs(), item.Bundle, signing.MaxBundleSize)
	if err == nil {
		v, err = job.VerifyPackage[T](bundle, name, key)
	}
	if err != nil {
		return v, fmt.Errorf("%s %s: %w; remove it with `playpen %[1]s remove %[2]s`, and add it again",
			kind, name.Base, err)
	}
	return v, nil
}
