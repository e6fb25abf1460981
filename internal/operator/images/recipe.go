package images

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/version"
	"playpen/provisioning/debian"
	"playpen/storage"
	"playpen/storage/share"
)

const maxScript = 1 << 20

// ReadScript returns the script in a file as Linux can start it.
func ReadScript(path string) ([]byte, error) {
	script, err := storage.ReadFile(path, maxScript)
	if err != nil {
		return nil, fmt.Errorf("--run: %w; give the path of a script, and bring what it needs with --file", err)
	}
	script, _ = text.Normalize(script)
	if bytes.IndexByte(script, 0) >= 0 {
		return nil, fmt.Errorf("%s is not a script; add it with --file, and start it from one", path)
	}
	if !bytes.HasPrefix(script, []byte("#!")) {
		script = append([]byte("#!/bin/sh -e\n"), script...)
	}
	return script, nil
}

// ReadSSHKeys returns the public keys in a .pub file, one to a line.
func ReadSSHKeys(path string) (keys []string, _ error) {
	data, err := storage.ReadFile(path, 64<<10)
	if err != nil {
		return nil, fmt.Errorf("--ssh-key: %w; give the path of a .pub file", err)
	}
	data, _ = text.Normalize(data)
	if bytes.Contains(data, []byte("PRIVATE KEY")) {
		return nil, fmt.Errorf("%s is a private key; give the .pub file beside it", path)
	}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
			return nil, fmt.Errorf("%s holds something that is no OpenSSH public key; convert it with `ssh-keygen -i`", path)
		}
		keys = append(keys, line)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s is empty; give a file such as ~/.ssh/id_ed25519.pub", path)
	}
	return keys, nil
}

// writeRecipe returns the recipe of s, with no image or versions yet. It first packs the user's files into an archive
// in dir, which takes their place, so that a rebuild adds the very same.
func (s *System) writeRecipe(dir string) (r ledger.Recipe, err error) {
	r = ledger.Recipe{
		Build: rand.Text(), Built: time.Now().UTC(), Runner: version.String(),
		Suite: s.Suite, Mirror: s.Mirror, Size: s.Size, Packages: s.Packages,
		AllowUnconfined: s.AllowUnconfined, SSHKeys: s.SSHKeys, Files: s.givenFiles,
	}
	if s.Script != nil {
		r.Script = storage.RefOf(s.Script)
	}
	if len(s.Files) == 0 {
		return r, nil
	}
	for _, f := range s.Files {
		if f.From != "" {
			r.Files = append(r.Files, f.From+":"+f.Path)
		}
	}
	archive, err := os.Create(archiveIn(dir))
	if err != nil {
		return r, err
	}
	defer archive.Close()
	hasher := storage.NewHasher()
	_, err = debian.PackFiles(io.MultiWriter(archive, hasher), s.Files)
	r.Archive, s.Files = hasher.Ref(), []debian.File{{Archive: archive.Name()}}
	return r, err
}

func archiveIn(dir string) string { return filepath.Join(dir, "files.tar") }

// keepIngredients puts a recipe's archive, which is in dir, and its script in the share. The caller holds that.
func keepIngredients(ctx context.Context, blobs storage.Blobs, r ledger.Recipe, dir string, script []byte) error {
	batch, err := blobs.Begin()
	if err != nil {
		return err
	}
	defer batch.Discard()
	if r.Archive.Size > 0 {
		archive, err := os.Open(archiveIn(dir))
		if err != nil {
			return err
		}
		defer archive.Close()
		if err := batch.Add(ctx, storage.Stream(archive), r.Archive); err != nil {
			return err
		}
	}
	if script != nil {
		if _, err := batch.AddBytes(ctx, script); err != nil {
			return err
		}
	}
	return batch.Commit()
}

// A Description is an image with its recipe, if it has one.
type Description struct {
	catalog.Summary
	Recipe *ledger.Recipe `json:"recipe"`
	// Script is the text of the recipe's.
	Script string `json:"script,omitempty"`
}

// describe returns NAME or NAME@sha256:HEX, with all of its recipe.
func describe(ctx context.Context, c *client.Client, name string) (d Description, _ error) {
	image, _, err := catalog.Open(catalog.Local{Host: c.Home}, name)
	if err != nil {
		return d, err
	}
	l, err := c.Ledger()
	if err != nil {
		return d, err
	}
	d.Image = image.Predicate()
	d.Pinned = share.Name{Base: d.Name, Pin: image.Pin()}.String()
	owner, ownerErr := l.OwnerOf(image.Pin(), d.For)
	recipe, recipeErr := l.RecipeOf(d.Pinned)
	if d.For = owner; recipe.Image == "" {
		return d, errors.Join(ownerErr, recipeErr)
	}
	d.Recipe = &recipe
	if recipe.Script.Size > 0 {
		script, err := storage.ReadAll(ctx, c.Share.Blobs(), recipe.Script, 2*maxScript)
		if err != nil {
			return d, fmt.Errorf("the script of %s: %w; build it anew", name, err)
		}
		d.Script = string(script)
	}
	return d, ownerErr
}

// Show prints an image, and how it was built. It leaves out the Wi-Fi password.
func Show(ctx context.Context, c *client.Client, out console.Printer, name string) error {
	d, err := describe(ctx, c, name)
	if err != nil {
		return err
	}
	if d.Recipe != nil {
		d.Recipe.WiFiPassword = ""
	}
	if out.AsJSON {
		return out.JSON(d)
	}
	return out.Table(d.rows())
}

func (d Description) rows() (rows [][]string) {
	// add gives each value a row, and the first of them the name.
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				rows, name = append(rows, []string{name, value}), ""
			}
		}
	}
	add("image", d.Pinned)
	add("for", d.For)
	add("size", fmt.Sprintf("%s, stored in %s", text.Size(d.Size), text.Size(d.Stored)))
	r := d.Recipe
	if r == nil {
		add("recipe", "none, as it was captured, or built by an earlier release")
		return rows
	}
	add("built", r.Built.Local().Format(time.DateTime))
	add("runner", r.Runner)
	add("--suite", r.Suite)
	add("--mirror", r.Mirror)
	add("--package", r.Packages...)
	add("--file", r.Files...)
	add("--wifi", r.WiFi)
	add("--ssh-key", r.SSHKeys...)
	if r.AllowUnconfined {
		add("--allow-unconfined", "yes")
	}
	add("--run", strings.Split(strings.ReplaceAll(d.Script, "\t", "    "), "\n")...)
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(r.Versions)) {
		versions = append(versions, name+" "+r.Versions[name])
	}
	add("versions", versions...)
	return rows
}

// Rebuild follows the recipe of an image with today's packages and runner, and stores that as its new version.
// Of changes, only NewIdentity, Cache, and a Suite or Mirror that is set are used.
func Rebuild(
	ctx context.Context, c *client.Client, out console.Printer, name string, changes System,
) (none catalog.Summary, _ error) {
	release, err := c.HoldShare(ctx)
	if err != nil {
		return none, err
	}
	defer release()
	d, err := describe(ctx, c, name)
	if err != nil {
		return none, err
	}
	r := d.Recipe
	if r == nil {
		return none, fmt.Errorf("%s has no recipe, as it was captured, or built by an earlier release; "+
			"make it once with `playpen-reimage build`", name)
	}
	s := System{
		NewIdentity: changes.NewIdentity, AllowUnconfined: r.AllowUnconfined, SSHKeys: r.SSHKeys, givenFiles: r.Files,
	}
	s.Size, s.Packages, s.Cache = r.Size, r.Packages, changes.Cache
	s.Suite, s.Mirror = cmp.Or(changes.Suite, r.Suite), cmp.Or(changes.Mirror, r.Mirror)
	if r.WiFi != "" {
		s.WiFi, s.knowsPassword = &debian.WiFi{SSID: r.WiFi, Password: r.WiFiPassword}, true
	}
	if d.Script != "" {
		s.Script = []byte(d.Script)
	}
	if r.Key != "" && d.For == "" {
		return none, fmt.Errorf("%s was built for a machine that has been revoked; give it to a machine with "+
			"`playpen-reimage give %[1]s MACHINE`", name)
	} else if r.Key != "" {
		s.For = &d.For
	}
	if r.Archive.Size > 0 {
		if err := storage.Copy(ctx, io.Discard, c.Share.Blobs(), r.Archive); err != nil {
			return none, fmt.Errorf("the files of %s: %w; build it anew", name, err)
		}
		s.Files = []debian.File{{Archive: c.Share.Blobs().Path(r.Archive.Digest)}}
	}
	return Build(ctx, c, out, d.Name, s)
}
