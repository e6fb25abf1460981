package gc

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/job"
	"playpen/storage/share"
)

// A keeper knows which versions of images and runners are still used.
type keeper struct {
	*collector
	// pinned has the pinned names of those that a machine runs, or that a plan or an upgrade names.
	pinned map[string]bool
	// unsure has the machines, in lower case, that may be using any of their images.
	unsure map[string]bool
}

func (c *collector) newKeeper(ctx context.Context) (keeper, error) {
	k := keeper{collector: c, pinned: map[string]bool{}, unsure: map[string]bool{}}
	machines, err := fleet.List(ctx, c.client)
	if err != nil {
		return k, err
	}
	histories, historyErr := c.ledger.Histories()
	for _, m := range machines {
		var settings struct{ Image string }
		_ = json.Unmarshal(m.Plan.Settings, &settings) // Only some drivers have one.
		restore, err := c.ledger.RestoreOf(m.Name)
		if err != nil {
			return k, err
		}
		for _, image := range []string{m.Image, strings.TrimPrefix(m.ResetTo, "image "), settings.Image, restore.Image} {
			k.pinned[strings.ToLower(image)] = true
		}
		k.unsure[strings.ToLower(m.Name)] = m.Image == "" || m.State == job.Resetting || histories[m.Name].Resetting
	}
	upgrades, upgradeErr := c.ledger.Upgrades()
	for _, u := range upgrades {
		for _, runner := range []ledger.SignedRunner{u.Wanted, u.Applied} {
			k.pinned[share.Name{Base: job.UpgradeName, Pin: runner.Pin}.String()] = true
		}
	}
	return k, errors.Join(historyErr, upgradeErr)
}

// isOutdated reports whether v is an earlier version that may go:
// of a runner, or of an image that was replaced long enough ago.
func (k keeper) isOutdated(v share.Version) bool {
	if v.Kind != share.Images && v.Kind != share.Runners || k.pinned[strings.ToLower(v.Pinned.String())] {
		return false
	}
	current, err := k.client.Share.Lookup(v.Kind, share.Name{Base: v.Pinned.Base})
	if err != nil || current.Pinned == v.Pinned {
		return false
	}
	if v.Kind == share.Runners {
		return true
	}
	replaced, err := k.client.Share.ReplacedAt(v)
	isOld := err == nil && replaced.Before(k.Before)
	return isOld && !k.unsure[strings.ToLower(fleet.OwnerOf(k.client, k.ledger, v.Item))]
}

// markRecipes marks the files and scripts of the recipes of those images, and notes the recipes of all others.
func (m *marker) markRecipes(images map[string]bool) error {
	recipes, err := m.ledger.Recipes()
	m.staleRecipes = nil
	for _, r := range recipes {
		if images[r.Image] {
			m.needed[r.Archive.Digest], m.needed[r.Script.Digest] = true, true
		} else {
			m.staleRecipes = append(m.staleRecipes, r.Image)
		}
	}
	return err
}

// forgetOutdated removes the records of the outdated versions, and their recipes. Call it before their content goes.
func (m *marker) forgetOutdated(ctx context.Context) error {
	for _, v := range m.outdated {
		if !m.DryRun {
			if err := m.client.Share.RemoveVersion(v); err != nil {
				return err
			}
		}
		if v.Kind == share.Images {
			m.Images = append(m.Images, v.Pinned.String())
		}
	}
	if m.DryRun || len(m.staleRecipes) == 0 {
		return nil
	}
	return m.client.Apply(ctx, ledger.Change{ForgetRecipes: m.staleRecipes})
}
