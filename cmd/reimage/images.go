package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/home"
	"playpen/internal/machine/uplink"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A summary is an image as capture and list report it.
type summary struct {
	provisioning.Image
	Pinned string `json:"pinned"`
	// Replaced is the version that had the name until this one was stored.
	Replaced string `json:"replaced,omitempty"`
	// Error says why list could not verify it.
	Error string `json:"error,omitempty"`
}

// A catalogue is where images are read from.
type catalogue interface {
	Images(context.Context) ([]string, error)
	// Image verifies an image, and says where its content is.
	Image(share.Name) (signing.Verified[provisioning.Image], storage.Source, error)
	Close()
}

func hostFlag() cli.Flag {
	return &cli.StringFlag{Name: "host", Usage: "on a machine, reach its host at `ADDR`, as HOST or HOST:PORT; the pins still hold"}
}

// openCatalogue returns this computer's own share, unless it is a machine and no host.
func openCatalogue(c *cli.Context) (catalogue, error) {
	host, err := home.FindHost()
	if !c.IsSet("host") && (err == nil && host.Exists() || !hasJoined()) {
		own := ownShare{host: host, release: func() {}}
		if err == nil && host.Exists() { // So that an image that is removed meanwhile is read to its end.
			own.release, err = host.Share().Hold(c.Context)
		}
		return own, err
	}
	id, err := identity(c)
	if err != nil {
		return nil, err
	}
	return uplink.Dial(c.Context, id)
}

func hasJoined() bool {
	dir, err := home.FindRunner()
	if err == nil {
		_, err = os.Stat(dir.Identity())
	}
	return err == nil
}

func identity(c *cli.Context) (uplink.Identity, error) {
	dir, err := home.FindRunner()
	if err != nil {
		return uplink.Identity{}, err
	}
	config, err := dir.Config()
	if err != nil {
		return uplink.Identity{}, err
	}
	id, err := uplink.LoadIdentity(dir.Identity())
	return id.At(cmp.Or(c.String("host"), config.Host)), err
}

// openImage verifies NAME or NAME@sha256:HEX, and says where its content is.
func openImage(from catalogue, arg string) (image signing.Verified[provisioning.Image], _ storage.Source, _ error) {
	name, err := share.ParseName(arg)
	if err != nil {
		return image, nil, err
	}
	return from.Image(name)
}

type ownShare struct {
	host    home.Host
	release func()
}

func (s ownShare) Close() { s.release() }

func (s ownShare) Images(context.Context) ([]string, error) {
	return s.host.Share().Names(share.Images)
}

func (s ownShare) Image(name share.Name) (image signing.Verified[provisioning.Image], _ storage.Source, _ error) {
	if _, err := s.host.Share().Lookup(share.Images, name); err != nil {
		return image, nil, withListHint(s.host, name.String(), err)
	}
	key, err := s.host.PublicKey(home.SigningKey)
	if err != nil {
		return image, nil, err
	}
	image, err = provisioning.OpenImage(context.Background(), s.host.Share(), name, key)
	return image, s.host.Share().Blobs(), err
}

// withListHint names the home, because sudo tends to change it.
func withListHint(host home.Host, name string, err error) error {
	if errors.Is(err, share.ErrNotFound) {
		return fmt.Errorf("there is no image %s in %s; see `playpen-reimage list`", name, host)
	}
	return err
}
