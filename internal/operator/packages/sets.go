package packages

import (
	"context"
	"errors"
	"fmt"

	"playpen/internal/operator/client"
	"playpen/internal/operator/packages/wheels"
	"playpen/internal/protocol/job"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// WheelSets describes the sets with those names, or all of them.
func (s Store) WheelSets(ctx context.Context, names []string) (sets []wheels.Set, err error) {
	if len(names) == 0 {
		names, err = s.Client.Share.Names(share.Wheels)
	}
	for _, name := range names {
		set, _, err := s.wheelSet(ctx, name)
		if err != nil {
			return nil, err
		}
		sets = append(sets, set)
	}
	return sets, err
}

func (s Store) wheelSet(ctx context.Context, name string) (wheels.Set, []tree.Entry, error) {
	v, err := client.Package[job.Wheels](ctx, s.Client, name)
	if err != nil {
		return wheels.Set{}, nil, err
	}
	signed := v.Predicate()
	index, err := tree.Read(ctx, s.Client.Share.Blobs(), signed.Index)
	if err != nil {
		return wheels.Set{}, nil, fmt.Errorf("wheel set %s: %w; remove it, and add its packages again", signed.Name, err)
	}
	set := wheels.Set{Name: signed.Name, Pin: v.Pin(), Platform: signed.Platform, Size: signed.Size}
	set.Packages = wheels.List(index.Entries())
	return set, index.Entries(), nil
}

// AddWheels fetches what request names, and signs it into the set together with what that holds already.
func (s Store) AddWheels(ctx context.Context, name string, request wheels.Request, target Target) (wheels.Set, error) {
	end, err := s.begin(ctx, share.Wheels, name)
	if err != nil {
		return wheels.Set{}, err
	}
	defer end()
	before, have, err := s.wheelSet(ctx, name)
	if err != nil && !errors.Is(err, share.ErrNotFound) {
		return before, err
	}
	request.Have = have
	if request.Platform, err = s.choosePlatform(ctx, target, before); err != nil {
		return before, err
	}
	return s.fetch(ctx, name, request, before)
}

// RefetchWheels fetches all of a set again, for another Python. Its packages keep their versions if all of those fit.
func (s Store) RefetchWheels(
	ctx context.Context, name string, request wheels.Request, target Target,
) (wheels.Set, error) {
	end, err := s.begin(ctx, share.Wheels, name)
	if err != nil {
		return wheels.Set{}, err
	}
	defer end()
	before, have, err := s.wheelSet(ctx, name)
	if err != nil {
		return before, err
	}
	request.Have = have
	for _, p := range before.Packages {
		request.Packages = append(request.Packages, p.Name)
	}
	if request.Platform, err = s.choosePlatform(ctx, target, wheels.Set{}); err != nil {
		return before, err
	}
	return s.fetch(ctx, name, request, before)
}

// fetch signs the outcome of request as the set, in place of what that was before.
func (s Store) fetch(ctx context.Context, name string, request wheels.Request, before wheels.Set) (wheels.Set, error) {
	s.Say("fetching wheels for %s", request.Platform)
	entries, notes, err := wheels.Gather(ctx, request, s.Client.Share.Blobs())
	if err != nil {
		return before, err
	}
	for _, note := range notes {
		s.Say("%s", note)
	}
	files, err := s.storeIndex(ctx, name, entries)
	if err == nil {
		_, err = s.publish(ctx, job.Wheels{Files: files, Platform: request.Platform})
	}
	if err != nil {
		return before, err
	}
	after, _, err := s.wheelSet(ctx, name)
	for _, now := range after.Packages {
		for _, old := range before.Packages {
			if now.Name == old.Name && now.Version != old.Version {
				s.Say("%s replaces %s", now.Wheel, old.Wheel)
			}
		}
	}
	return after, err
}
