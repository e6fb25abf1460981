// Package job is the vocabulary that all sides share: what is signed, what a run
// is, and what it may become. It does no I/O.
package job

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// LocalMachine names the runner on the host's own computer. It takes only jobs
// that are signed for it.
const LocalMachine = "local"

// MayRunOn reports whether machine may take a job that was signed for on, which may be empty.
func MayRunOn(on, machine string) bool { return on == machine || on == "" && machine != LocalMachine }

// A Program is a set of files and how to run them.
type Program struct {
	Index storage.Ref `json:"index"`
	// Entry is left out of a job that has no script.
	Entry Entry `json:"entry,omitzero"`
	// Command is run in the folder of the files.
	Command []string          `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	// Collect limits the outputs to paths that match one of these globs.
	Collect []string `json:"collect,omitempty"`
	// Merge sends stderr into stdout, so that their order is exact.
	Merge  bool   `json:"merge,omitempty"`
	Limits Limits `json:"limits"`
	Surroundings
}

// An Entry is the script that a Program starts.
type Entry struct {
	Path   string         `json:"path"`
	Digest storage.Digest `json:"sha256"`
}

// Limits bound a Program.
type Limits struct {
	TimeoutMS int64 `json:"timeout_ms"`
	Resources
}

// Timeout is how long the program may run. In a live workspace it may be zero, which means for ever.
func (l Limits) Timeout() time.Duration { return time.Duration(l.TimeoutMS) * time.Millisecond }

// Subjects implements signing.Predicate.
func (p Program) Subjects() []signing.Subject {
	subjects := []signing.Subject{{Name: "index.json", Digest: p.Index.Digest}}
	if p.Entry.Path != "" {
		subjects = append(subjects, signing.Subject{Name: p.Entry.Path, Digest: p.Entry.Digest})
	}
	return subjects
}

func (p Program) validate(live Live) error {
	if live.Action == "" || live.Action == ActionRun || p.Entry != (Entry{}) {
		if err := tree.CheckPath(p.Entry.Path); err != nil {
			return fmt.Errorf("entry %q: %w", p.Entry.Path, err)
		}
	}
	endless := p.Limits.TimeoutMS == 0 && live.InSandbox()
	switch {
	case len(p.Command) == 0 || p.Command[0] == "":
		return errors.New("there is no command")
	case p.Limits.TimeoutMS <= 0 && !endless || p.Limits.TimeoutMS > MaxTimeout.Milliseconds():
		return errors.New("the timeout must be between a millisecond and a year")
	}
	if err := cmp.Or(p.Limits.Check(), p.Surroundings.check()); err != nil {
		return err
	}
	for name := range p.Env {
		if name == "" || strings.Contains(name, "=") {
			return fmt.Errorf("%q cannot be the name of a variable", name)
		}
	}
	for _, glob := range p.Collect {
		if err := CheckGlob(glob); err != nil {
			return err
		}
	}
	return cmp.Or(CheckWords(p.Command), CheckWords(p.Collect), checkVariables(p.Env))
}

func checkVariables(env map[string]string) error {
	return CheckWords(slices.Concat(slices.Collect(maps.Keys(env)), slices.Collect(maps.Values(env))))
}

// NeedsSandbox says why p cannot run unconfined, if it cannot.
func (p Program) NeedsSandbox() error {
	switch {
	case p.Container != "":
		return errors.New("an unconfined job runs on the machine's own system; leave out --container, or --unconfined")
	case p.Limits.Disk != 0:
		return errors.New("an unconfined job can write anywhere, so its disk cannot be limited; " +
			"leave out --disk, or --unconfined")
	}
	return nil
}

// CheckWords refuses text that JSON or the kernel would not pass on unchanged.
func CheckWords(words []string) error {
	for _, word := range words {
		if !utf8.ValidString(word) || strings.ContainsRune(word, 0) {
			return fmt.Errorf("%.60q is not UTF-8 text; pass such data in a file", word)
		}
	}
	return nil
}

// A Job is one submission of a Program. Runners refuse a field that they do not
// know, so optional ones are left out when unused.
type Job struct {
	ID string `json:"id"`
	Place
	// Script is the pinned name that the Program was taken from, if any.
	Script string `json:"script,omitempty"`
	Program
	Stdin storage.Ref `json:"stdin,omitzero"`
	Live  Live        `json:"live,omitzero"`
}

// PredicateType implements signing.Predicate.
func (Job) PredicateType() string { return "urn:playpen:job:v1" }

// Validate implements signing.Predicate.
func (j Job) Validate() error {
	switch {
	case !IsID(j.ID):
		return fmt.Errorf("%.40q is not a run ID", j.ID)
	case !j.Workspace.valid():
		return fmt.Errorf("%.80q cannot be the name of a workspace", j.Workspace.Name)
	case j.Machine == "" && (j.Unconfined || j.Workspace.IsSet()):
		return errors.New("a job that is unconfined or in a workspace must name its machine")
	case j.Machine == "" && j.Network.UsesHost():
		return errors.New("a job with a secret or a host port must name its machine")
	case j.Machine == LocalMachine && j.Unconfined:
		return errors.New("nothing runs unconfined on this computer; use --unconfined with a disposable machine")
	case j.Unconfined && j.NeedsSandbox() != nil:
		return j.NeedsSandbox()
	case j.Stdin.Size < 0 || j.Stdin.Size > tree.MaxBytes:
		return fmt.Errorf("stdin is outside the limit of %d GiB", tree.MaxBytes>>30)
	}
	if j.Live != (Live{}) {
		if err := j.validateLive(); err != nil {
			return err
		}
	}
	return j.validate(j.Live)
}

// A Script is a Program that is published under a name.
type Script struct {
	Name string `json:"name"`
	Program
}

// PredicateType implements signing.Predicate.
func (Script) PredicateType() string { return "urn:playpen:script:v1" }

// Validate implements signing.Predicate.
func (s Script) Validate() error {
	if err := share.CheckName(s.Name); err != nil {
		return err
	}
	if s.Network.UsesHost() {
		return errors.New("a published script can have neither a secret nor a host port, since any machine may run it")
	}
	return s.validate(Live{})
}

// VerifyScript checks that bundle is a trusted signer's statement for that name and pin.
func VerifyScript(bundle []byte, name share.Name, trusted ...signing.PublicKey) (signing.Verified[Script], error) {
	v, err := signing.Verify[Script](bundle, trusted...)
	if err != nil {
		return v, fmt.Errorf("script %s: %w", name.Base, err)
	}
	if err := name.Check(v.Predicate().Name, v.Pin()); err != nil {
		return signing.Verified[Script]{}, err
	}
	return v, nil
}

const idLength = 16

// NewID returns a random run ID.
func NewID() string {
	var id [idLength / 2]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// IsID reports whether s has the form of a run ID, and so is safe in a path.
func IsID(s string) bool { return len(s) == idLength && strings.Trim(s, "0123456789abcdef") == "" }
