package doctor

import (
	"io/fs"
	"os"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

func (d *doctor) checkKeys(keys []home.KeyPair) {
	whole, note := true, ""
	for _, pair := range keys {
		whole = d.passes("keys", pair.Err, "make it readable by you, or put it back from a backup") && whole
		if pair.Locked {
			note += "; the " + string(pair.Name) + " key has a password, and was not opened"
		}
	}
	if whole {
		d.ok("keys", "the signing, receipt and SSH keys are in order%s", note)
	}
}

// checkPermissions skips missing files, which other checks report.
func (d *doctor) checkPermissions(config home.HostConfig, keys []home.KeyPair) {
	before := len(d.findings)
	forbid := func(bits fs.FileMode, can, change string, paths ...string) {
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Mode()&bits != 0 {
				d.add(faulty, "permissions", "run `chmod "+change+" "+text.Quote(path)+"`", "other users can %s %s (mode %04o)",
					can, path, info.Mode().Perm())
			}
		}
	}
	forbid(0o022, "change", "go-w", string(d.Home), string(d.Home.Keys()), d.Home.ConfigFile(), d.Home.Ledger())
	for _, pair := range keys {
		forbid(0o022, "change", "go-w", pair.Public)
		forbid(0o066, "open", "600", pair.Private)
	}
	if file := config.Bucket.CredentialsFile; file != "" {
		forbid(0o066, "open", "600", d.Home.Resolve(file))
	}
	if len(d.findings) == before {
		d.ok("permissions", "no other user can read a secret or change a setting")
	}
}

func (d *doctor) checkSpace(config home.HostConfig) {
	const fix = "free some space, as with `playpen gc --older-than 30d`"
	free, err := storage.FreeSpace(string(d.Home))
	minFree := config.MinFree.Bytes
	switch {
	case !d.passes("space", err, "check the disk that holds "+string(d.Home)):
	case free < minFree:
		d.add(faulty, "space", fix+", or lower min_free", "%s is free, below min_free (%s), so the host takes no new work",
			text.Size(free), text.Size(minFree))
	case free/2 < minFree:
		d.add(warning, "space", fix, "%s is free, and the host takes no new work below %s",
			text.Size(free), text.Size(minFree))
	default:
		d.ok("space", "%s is free", text.Size(free))
	}
}
