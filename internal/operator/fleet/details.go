package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// Details are what is known of a machine beyond its plan and its history.
type Details struct {
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Version, System and Health are the machine's own word from when it was last seen.
	Version string `json:"version,omitempty"`
	System  string `json:"system,omitempty"`
	*wire.Health
	// Image is the pinned name of the image that it runs, if that is known.
	Image        string `json:"image,omitempty"`
	UpgradeError string `json:"upgrade_error,omitempty"`
	// Live names its live workspaces.
	Live []string `json:"live,omitempty"`

	About  wire.About `json:"-"`
	Rivals bool       `json:"-"`

	upgrade ledger.Upgrade
	// builtImage names an image that Playpen has built for it, if any.
	builtImage string
}

// List is Machines with the status of the server, if that is running.
func List(ctx context.Context, c *client.Client) ([]Machine, error) {
	status, err := c.Socket.Status(ctx)
	if err != nil && !errors.Is(err, socket.ErrDown) {
		return nil, err
	}
	return Machines(c, status)
}

// Find returns the machine of that name, in any letter case.
func Find(ctx context.Context, c *client.Client, name string) (Machine, error) {
	machines, err := List(ctx, c)
	if err != nil {
		return Machine{}, err
	}
	for _, m := range machines {
		if strings.EqualFold(m.Name, name) {
			return m, nil
		}
	}
	for _, m := range machines {
		if m.Pool != "" && strings.EqualFold(m.Pool, name) {
			return m, fmt.Errorf("%s is a pool; name one of its machines, such as %s", m.Pool, m.Name)
		}
	}
	return Machine{}, fmt.Errorf("there is no machine named %q; see `playpen machines`", name)
}

// A detailer looks up the Details of machines.
type detailer struct {
	ledger     *ledger.Ledger
	status     hostapi.Status
	recipes    []ledger.Recipe
	workspaces []ledger.Workspace
	// built has the name of a built image for each machine that owns one, in lower case.
	built map[string]string
}

func newDetailer(c *client.Client, l *ledger.Ledger, status hostapi.Status) (d detailer, err error) {
	d = detailer{ledger: l, status: status, built: map[string]string{}}
	if d.recipes, err = l.Recipes(); err != nil {
		return d, err
	}
	d.workspaces, err = l.Workspaces()
	names, _ := c.Share.Names(share.Images) // Doctor reports an image that cannot be read.
	for _, name := range names {
		if item, err := c.Share.Lookup(share.Images, share.Name{Base: name}); err == nil {
			if built, _ := l.IsBuilt(item.Index.Digest); built {
				d.built[strings.ToLower(OwnerOf(c, l, item))] = name
			}
		}
	}
	return d, err
}

// OwnerOf returns the machine that a version of an image belongs to, or "" if there is none or that cannot be told.
func OwnerOf(c *client.Client, l *ledger.Ledger, item share.Item) string {
	keys, _ := c.Home.Keys().SigningKeys()
	bundle, _ := storage.ReadAll(context.Background(), c.Share.Blobs(), item.Bundle, signing.MaxBundleSize)
	image, _ := signing.Verify[provisioning.Image](bundle, keys...)
	owner, _ := l.OwnerOf(item.Pinned.Pin, image.Predicate().For)
	return owner
}

func (d detailer) of(plan ledger.Plan, history ledger.History) (found Details, err error) {
	name := plan.Machine
	sighting, isRecent := d.status.Sightings[name]
	if !isRecent {
		if sighting, err = d.ledger.SightingOf(name); err != nil {
			return found, err
		}
	}
	about := sighting.About
	found = Details{LastSeen: sighting.At, Version: about.Release, About: about, Rivals: sighting.Rivals}
	found.System = strings.Trim(about.System+", "+about.Platform, ", ")
	if about.Health != (wire.Health{}) {
		found.Health = &about.Health
	}
	if image, isImage := strings.CutPrefix(history.ResetTo, "image "); isImage {
		found.Image = image
	}
	var settings struct{ Image string } // A pool has one.
	_ = json.Unmarshal(plan.Settings, &settings)
	found.builtImage = cmp.Or(settings.Image, d.built[strings.ToLower(name)])
	for _, recipe := range d.recipes {
		if recipe.Build == about.Build {
			found.Image, found.builtImage = recipe.Image, cmp.Or(settings.Image, recipe.Image)
		}
	}
	for _, w := range d.workspaces {
		if w.Machine == name && w.Live != nil && w.Destroyed == "" {
			found.Live = append(found.Live, w.Name)
		}
	}
	found.upgrade, err = d.ledger.UpgradeOf(name)
	found.UpgradeError = found.upgrade.Failure
	return found, err
}

// Seen says how long ago the machine was last heard.
func (m Machine) Seen() string {
	switch age := time.Since(m.LastSeen); {
	case m.LastSeen.IsZero():
		return "never"
	case age < time.Minute:
		return "now"
	case age < 48*time.Hour:
		return text.Duration(age.Round(time.Minute)) + " ago"
	default:
		return text.Count(int(age.Hours()/24), "day") + " ago"
	}
}

// Rows describes the machine as pairs of a name and a value. It leaves out what is not known.
func (m Machine) Rows() (rows [][]string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("name", m.Name)
	add("state", string(m.State))
	add("doing", m.Doing)
	add("last seen", m.Seen())
	add("version", m.Version)
	add("system", m.System)
	if m.Health != nil {
		add("load", fmt.Sprintf("%.2f", m.Load))
		add("free memory", text.Size(m.MemoryFree))
		add("free disk", text.Size(m.DiskFree))
		add("battery", m.Battery)
	}
	add("image", m.Image)
	add("network", m.Network())
	add("reset", fmt.Sprintf("by the %s driver, with the reset policy %s", m.Driver, m.When))
	if !m.ResetAt.IsZero() {
		add("last reset", strings.TrimSuffix(
			fmt.Sprintf("%s, to %s (%s)", m.ResetAt.Local().Format(time.DateTime), m.ResetTo, m.ResetHow), " ()"))
	}
	add("runs since", fmt.Sprint(m.Runs))
	if m.Error != "" {
		add("failure", m.Error)
	} else {
		add("note", m.Note())
	}
	add("key", m.Key)
	return rows
}

// Network says who makes the connections of its jobs.
func (m Machine) Network() string {
	if m.Fenced {
		return "fenced"
	}
	return "direct"
}
