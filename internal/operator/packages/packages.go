// Package packages adds, lists and removes what many jobs share: wheel sets and containers.
package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/packages/container"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// A Store is the packages of one host. Say is given lines for the user.
type Store struct {
	Client *client.Client
	Say    func(format string, args ...any)
}

// begin waits for its turn to add a package of that name. Like --local, it sets the host up if need be.
func (s Store) begin(ctx context.Context, kind share.Kind, name string) (end func(), _ error) {
	c := s.Client
	if err := c.Share.CheckNew(kind, name); err != nil {
		return nil, err
	}
	if !c.Home.Exists() {
		if _, err := c.Home.Init(home.Network{}); err != nil {
			return nil, err
		}
	}
	unlock, err := s.lock(ctx, kind)
	if err != nil {
		return nil, err
	}
	release, err := c.Share.Hold(ctx)
	if err != nil {
		unlock()
		return nil, err
	}
	return func() {
		release()
		unlock()
	}, nil
}

// lock waits until no other command is changing a package of that kind.
func (s Store) lock(ctx context.Context, kind share.Kind) (unlock func(), _ error) {
	return s.Client.Share.Lock(ctx, kind, func() { s.Say("waiting for another `playpen %s` to finish", kind) })
}

// Remove withdraws every version of a package.
func (s Store) Remove(ctx context.Context, kind share.Kind, name string) error {
	// An add that is under way would otherwise bring back all that was removed.
	unlock, err := s.lock(ctx, kind)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.keepInUse(ctx, kind, name); err != nil {
		return err
	}
	err = s.Client.Share.Remove(kind, name)
	if errors.Is(err, share.ErrNotFound) {
		return fmt.Errorf("%w; `playpen %s list` shows what is", err, kind)
	}
	return err
}

// keepInUse keeps the versions of a package that live workspaces use, since a machine may have to fetch them again.
func (s Store) keepInUse(ctx context.Context, kind share.Kind, name string) error {
	c := s.Client
	if !c.Home.Exists() {
		return nil
	}
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	used, err := l.LivePackages()
	if err != nil {
		return err
	}
	used = slices.DeleteFunc(used, func(pinned share.Name) bool { return pinned.Base != name })
	if len(used) == 0 {
		return nil
	}
	release, err := c.Share.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	for _, pinned := range used {
		if err := c.Share.Keep(ctx, kind, pinned); err != nil {
			return err
		}
	}
	s.Say("live workspaces that were started with %s keep it until they are stopped", name)
	return nil
}

// storeIndex durably stores the index of entries, whose content is in the share.
func (s Store) storeIndex(ctx context.Context, name string, entries []tree.Entry) (none job.Files, _ error) {
	index, err := tree.New(entries)
	if err != nil {
		return none, err
	}
	encoded, err := index.Encode()
	if err != nil {
		return none, err
	}
	batch, err := s.Client.Share.Blobs().Begin()
	if err != nil {
		return none, err
	}
	defer batch.Discard()
	ref, err := batch.AddBytes(ctx, encoded)
	if err != nil {
		return none, err
	}
	distinct, _ := index.Distinct()
	return job.Files{Name: name, Index: ref, Size: distinct.Size()}, batch.Commit()
}

// publish signs p, whose index is stored, and returns its pin.
func (s Store) publish(ctx context.Context, p job.Package) (storage.Digest, error) {
	signer, err := s.Client.Home.Keys().Signer(home.SigningKey)
	if err != nil {
		return storage.Digest{}, err
	}
	bundle, pin, err := signer.Sign(p)
	if err != nil {
		return pin, err
	}
	return pin, s.Client.Share.Publish(ctx, p.Kind(), share.Name{Base: p.Named().Name, Pin: pin}, bundle, p.Named().Index)
}

// A Container is one as lists show it.
type Container struct {
	Name  string         `json:"name"`
	Pin   storage.Digest `json:"pin"`
	Image storage.Digest `json:"image"`
	Arch  string         `json:"arch"`
	Size  int64          `json:"size"`
}

// Containers lists them all.
func (s Store) Containers(ctx context.Context) (all []Container, _ error) {
	names, err := s.Client.Share.Names(share.Containers)
	for _, name := range names {
		v, err := client.Package[job.Container](ctx, s.Client, name)
		if err != nil {
			return nil, err
		}
		image := v.Predicate()
		all = append(all, Container{image.Name, v.Pin(), image.Image, image.Arch, image.Size})
	}
	return all, err
}

// AddContainer signs the image in source, which is a file, a folder, or "-" for our stdin.
func (s Store) AddContainer(ctx context.Context, name, source string, choice container.Choice) (Container, error) {
	end, err := s.begin(ctx, share.Containers, name)
	if err != nil {
		return Container{}, err
	}
	defer end()
	file := os.Stdin
	if source != "-" {
		if file, err = os.Open(source); err != nil {
			return Container{}, fmt.Errorf("%w; name a file that `docker save -o FILE IMAGE` wrote", err)
		}
		defer file.Close()
	}
	image, entries, err := container.Import(ctx, file, choice, s.Client.Share.Blobs())
	if err != nil {
		return Container{}, err
	}
	if image.Files, err = s.storeIndex(ctx, name, entries); err != nil {
		return Container{}, err
	}
	pin, err := s.publish(ctx, image)
	if err == nil {
		s.Say("%s (%s) for %s; use it with `playpen run --container %s`",
			text.Count(len(entries), "file"), text.Size(image.Size), image.Arch, name)
	}
	return Container{name, pin, image.Image, image.Arch, image.Size}, err
}
