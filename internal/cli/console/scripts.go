package console

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/signing"
	"playpen/storage/share"
)

// A Script is a published script as the host and the runner both list it.
type Script struct {
	Name string `json:"name"`
	// Pin is NAME@sha256:HEX.
	Pin       string   `json:"pin"`
	Command   []string `json:"command"`
	TimeoutMS int64    `json:"timeout_ms"`
	// Error says why the script does not verify. Then nothing but its name is known.
	Error string `json:"error,omitempty"`
}

// NewScript returns the listing of a program that is published under that pinned name.
func NewScript(pinned share.Name, p job.Program) Script {
	return Script{Name: pinned.Base, Pin: pinned.String(), Command: p.Command, TimeoutMS: p.Limits.TimeoutMS}
}

// Scripts verifies and lists the named scripts. One that fails is listed too, and makes an error.
func Scripts(c *cli.Context, names []string, verify func(share.Name) (signing.Verified[job.Script], error)) error {
	var scripts []Script
	var failed error
	for _, name := range names {
		if v, err := verify(share.Name{Base: name}); err != nil {
			scripts = append(scripts, Script{Name: name, Error: err.Error()})
			failed = fmt.Errorf("not all scripts verify: %w", err)
		} else {
			scripts = append(scripts, NewScript(share.Name{Base: name, Pin: v.Pin()}, v.Predicate().Program))
		}
	}
	err := List(c, scripts, "nothing is published; add a script with `playpen publish PATH` on the host",
		"NAME\tCOMMAND\tPIN", func(s Script) []string {
			if s.Error != "" {
				return []string{s.Name, "(does not verify)"}
			}
			return []string{s.Name, text.Clip(text.Command(s.Command), 40), s.Pin}
		})
	return cmp.Or(err, failed)
}
