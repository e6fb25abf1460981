package proxmox

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"playpen/internal/protocol/text"
)

const maxWords = 400

// clean makes text from the server fit for one line of a terminal.
func (c *client) clean(s string) string {
	s = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.ReplaceAll(s, c.token.secret, "[secret]"))
	runes := []rune(strings.Join(strings.Fields(s), " "))
	if len(runes) > maxWords {
		return string(runes[:maxWords]) + "…"
	}
	return string(runes)
}

// quote protects a word from the shell, for which a token's "!" is special.
func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// A refusal is Proxmox's own account of a failed request or task.
type refusal struct{ words, next string }

func (r refusal) Error() string { return fmt.Sprintf("Proxmox said %q; %s", r.words, r.next) }

func (r refusal) Is(target error) bool {
	return target == errNoSnapshot && saysNoSnapshot().MatchString(r.words)
}

var (
	saysNoSnapshot = text.NewPattern(`snapshot '[^']*' does not exist`)
	saysLocked     = text.NewPattern(`(VM|CT) is locked \(`)
	// These locks go when their task ends. A rollback's lock is not among them:
	// while a rollback runs, a second one times out on the lock file instead.
	saysBusy = text.NewPattern(`is locked \((backup|clone|disk|migrate|snapshot|snapshot-delete)\)` +
		`|can't lock file .* got timeout`)
	// The guest left the node after it was looked up.
	saysMoved   = text.NewPattern(`Configuration file '[^']*' does not exist`)
	saysRunning = text.NewPattern(`(VM|CT) \d+ already running`)
)

// says reports whether err is a refusal that matches what. Proxmox gives no error codes, only prose.
func says(err error, what text.Pattern) bool {
	r, refused := errors.AsType[refusal](err)
	return refused && what().MatchString(r.words)
}

// refused adds the next step to Proxmox's words, which must be clean.
func (c *client) refused(words string) error {
	has := func(s string) bool { return strings.Contains(words, s) }
	next := "see the guest's Task History in Proxmox"
	switch {
	case has("Permission check failed") && has(mayTake+")"):
		next = "take the snapshot in Proxmox, or there run " + c.grant("PlaypenSnapshot", mayTake)
	case has("Permission check failed"):
		next = "on Proxmox run " + c.grantReset()
	case saysNoSnapshot().MatchString(words):
		next = "take it from a clean guest, or name another with --snapshot"
	case saysLocked().MatchString(words):
		tool := "qm"
		if has("CT is locked") {
			tool = "pct"
		}
		next = c.unlock(tool)
	case has("incomplete snapshot"):
		next = "delete that snapshot and take it again from a clean guest"
	case has("not most recent snapshot"):
		next = "delete the later snapshots, as ZFS rolls back only to the newest"
	case has("already used"):
		next = "delete that snapshot in Proxmox, or name another with --snapshot"
	case has("snapshot feature is not available"):
		next = "move the guest's disks to storage with snapshots, such as LVM-thin, ZFS, Ceph or qcow2"
	}
	return refusal{words, next}
}

func (c *client) unlock(tool string) string {
	return fmt.Sprintf("once no task is at work on the guest, run `%s unlock %d` on Proxmox", tool, c.guest.VMID)
}
