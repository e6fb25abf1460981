package images

import (
	"errors"
	"fmt"
	"strings"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/storage/share"
)

// Remove withdraws every version of an image. Unless confirm is nil, it first lists them,
// and goes on only if confirm returns nil.
func Remove(c *client.Client, out console.Printer, name string, confirm func() error) error {
	local := catalog.Local{Host: c.Home}
	if confirm != nil {
		if err := announceRemoval(c, out, name); err != nil {
			return local.Explain(name, err)
		}
		if err := confirm(); err != nil {
			return err
		}
	}
	if err := checkUnused(c, name); err != nil {
		return err
	}
	return local.Explain(name, c.Share.Remove(share.Images, name))
}

// announceRemoval lists the versions that would go. It fails if the removal would, so that nobody is asked in vain.
func announceRemoval(c *client.Client, out console.Printer, name string) error {
	if err := checkUnused(c, name); err != nil {
		return err
	}
	if err := share.CheckName(name); err != nil {
		return err
	}
	// Any other error means a damaged record, which must not keep an image from being removed.
	if _, err := c.Share.Lookup(share.Images, share.Name{Base: name}); errors.Is(err, share.ErrNotFound) {
		return err
	}
	out.Say("about to remove the image %s; nothing can then be restored from any version of it", name)
	versions, _ := c.Share.Versions()
	for _, v := range versions {
		if v.Kind == share.Images && strings.EqualFold(v.Pinned.Base, name) {
			fmt.Fprintf(out.Stderr, "  %s\n", v.Pinned)
		}
	}
	return nil
}
