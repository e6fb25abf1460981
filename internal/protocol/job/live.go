package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"playpen/internal/protocol/refusal"
	"playpen/storage"
)

// The stated limits of live workspaces.
const (
	// DefaultLiveWorkspaces is how many a machine keeps, unless its runner's settings say otherwise.
	DefaultLiveWorkspaces = 16
	MaxLiveWorkspaces     = 256
	// MaxCommands is how many runs one live workspace has at once. Further ones wait their turn.
	MaxCommands = 64
	// MaxForwarded is how many connections one forwarded port carries at once.
	MaxForwarded = 256
	// MaxValueSize caps the value of a cell.
	MaxValueSize = 64 << 10
)

// An Action says what a job does in its workspace.
type Action string

// The actions. A job that has none is a script with a sandbox of its own.
const (
	// ActionStart builds the sandbox that stays up. Only its job holds a policy.
	ActionStart Action = "start"
	// ActionRun adds its files to /work and runs its script, as a job with no action does.
	ActionRun  Action = "run"
	ActionExec Action = "exec"
	// ActionCell gives its stdin to the workspace's Python interpreter.
	ActionCell    Action = "cell"
	ActionShell   Action = "shell"
	ActionForward Action = "forward"
	// ActionPut copies its files to a path, and ActionGet returns what is at a path as its outputs.
	ActionPut Action = "put"
	ActionGet Action = "get"

	// ActionSync changes /work from the Baseline on its stdin to its own files. ActionChanges compares /work with one.
	ActionSync    Action = "sync"
	ActionChanges Action = "changes"

	// These do to one path what a program would. ActionWrite takes its content from stdin.
	ActionRead       Action = "read"
	ActionWrite      Action = "write"
	ActionStat       Action = "stat"
	ActionList       Action = "list"
	ActionMakeFolder Action = "mkdir"
	ActionDelete     Action = "delete"
)

var (
	commandActions = []Action{ActionStart, ActionRun, ActionExec, ActionCell, ActionShell, ActionForward}
	copyActions    = []Action{
		ActionPut, ActionGet, ActionSync, ActionChanges,
		ActionRead, ActionWrite, ActionStat, ActionList, ActionMakeFolder, ActionDelete,
	}
)

// IsCopy reports whether the action only uses files. Those alone also work in a workspace that is not live.
func (a Action) IsCopy() bool { return slices.Contains(copyActions, a) }

// UsesNetwork reports whether a job with that action runs code, and so hears of connections and denials.
func (a Action) UsesNetwork() bool { return !a.IsCopy() && a != ActionForward && a != ActionStart }

// HasStream reports whether the action carries bytes that could not be signed beforehand.
func (a Action) HasStream() bool { return a == ActionShell || a == ActionForward }

// HasFiles reports whether a job with that action brings files.
func (a Action) HasFiles() bool {
	return a == "" || a == ActionRun || a == ActionPut || a == ActionSync
}

// What the value of an ActionGet says was at its path.
const (
	GotFile   = "file"
	GotFolder = "folder"
)

// The names under which an agent's block is sent if the model has given it none.
const (
	UnnamedPythonBlock = ".block.py"
	UnnamedShellBlock  = ".block.sh"
)

// StdinScript is the name under which a script from stdin is sent. A live workspace keeps it out of /work.
const StdinScript = "playpen-stdin"

// ExitNoSuchFile is the exit status of a copy whose path does not exist. Any other failure of a copy is 1.
const ExitNoSuchFile = 2

// Live is the part of a job that released runners do not know, and so refuse.
type Live struct {
	Action Action `json:"action"`
	// Start counts the times that the workspace has been started.
	Start int `json:"start,omitempty"`
	// Policy is the digest of the policy that the host showed to the sender. The runner refuses the job under any other.
	Policy storage.Digest `json:"policy,omitzero"`
	// Path is a command's folder, or the place of a copy. One that is relative starts at /work.
	Path string `json:"path,omitempty"`
	// Name is what a copy is called if Path is a folder. A folder that has none is merged into that one.
	// For a cell that is a Block, it is the file in /work that already holds the code, if there is one.
	Name string `json:"name,omitempty"`
	// Detached says that the sender does not wait for the result.
	Detached bool `json:"detached,omitempty"`
	// Block says that a script or a cell is an agent's block. Unless the model has named it, it is kept out of /work.
	// Such a cell begins and ends as a script would.
	Block bool `json:"block,omitempty"`
	// InWork puts a Block that has no name into /work while it runs, because it looks for files beside itself.
	InWork bool `json:"in_work,omitempty"`
	// WritableRoot is part of a start's policy. It lets commands make files and folders directly under /.
	WritableRoot bool `json:"writable_root,omitempty"`
	// Fresh gives a cell a new interpreter.
	Fresh bool   `json:"fresh,omitempty"`
	Port  uint16 `json:"port,omitempty"`
	// Key is the one-use SSH key that may open the job's stream, as a line of authorized_keys.
	Key string `json:"key,omitempty"`
}

// InSandbox reports whether the job belongs to a sandbox that stays up. Such a job takes no slot of its machine.
func (l Live) InSandbox() bool { return l.Start > 0 }

func (j Job) validateLive() error {
	l := j.Live
	hasPolicy := j.Limits.Resources != Resources{} || !j.Network.IsZero() || j.Wheels != "" || j.Container != ""
	switch {
	case !slices.Contains(commandActions, l.Action) && !l.Action.IsCopy():
		return fmt.Errorf("there is no action %.40q; upgrade this program", l.Action)
	case !j.Workspace.IsSet() || !l.InSandbox() && !l.Action.IsCopy():
		return fmt.Errorf("the action %s needs a live workspace", l.Action)
	case (hasPolicy || l.WritableRoot) && l.Action != ActionStart:
		return errors.New("only the job that starts a workspace may hold its policy")
	case l.Action.HasStream() != (l.Key != ""):
		return errors.New("a shell or a forwarded port must name a key, and no other job may")
	case (l.Action == ActionForward) != (l.Port != 0):
		return errors.New("a forwarded port must be a number from 1 to 65535")
	}
	return CheckWords([]string{l.Path, l.Name})
}

// A LivePolicy is what a live workspace may use and reach. It holds for every command, until the workspace is stopped.
type LivePolicy struct {
	Resources
	Surroundings
	Unconfined bool              `json:"unconfined,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	// WritableRoot is as in Live.
	WritableRoot bool `json:"writable_root,omitempty"`
}

// LivePolicy returns the policy that the job asks for.
func (j Job) LivePolicy() LivePolicy {
	return LivePolicy{j.Limits.Resources, j.Surroundings, j.Unconfined, j.Env, j.Live.WritableRoot}
}

// Digest identifies the policy. The order of the hosts that it allows makes no difference.
func (p LivePolicy) Digest() storage.Digest {
	p.Network.Allow = slices.Sorted(slices.Values(p.Network.Allow))
	encoded, _ := json.Marshal(p) // It holds only numbers and text.
	return storage.RefOf(encoded).Digest
}

// CheckSame returns a refusal that names the settings in which a job's policy differs from p, that of its workspace.
func (p LivePolicy) CheckSame(workspace string, other LivePolicy) error {
	sorted := func(list []string) []string { return slices.Sorted(slices.Values(list)) }
	same := map[string]bool{
		"memory":     p.Memory == other.Memory,
		"cpus":       p.MilliCPUs == other.MilliCPUs,
		"pids":       p.Pids == other.Pids,
		"disk":       p.Disk == other.Disk,
		"net":        p.Network.Internet == other.Network.Internet,
		"allow":      slices.Equal(sorted(p.Network.Allow), sorted(other.Network.Allow)),
		"wheels":     p.Wheels == other.Wheels,
		"container":  p.Container == other.Container,
		"unconfined": p.Unconfined == other.Unconfined,
		"env":        maps.Equal(p.Env, other.Env),

		"host-port":     slices.Equal(p.Network.HostPorts, other.Network.HostPorts),
		"secret":        slices.Equal(p.Network.Secrets, other.Network.Secrets),
		"writable-root": p.WritableRoot == other.WritableRoot,
	}
	maps.DeleteFunc(same, func(_ string, isSame bool) bool { return isSame })
	if len(same) == 0 {
		return nil
	}
	settings := strings.Join(slices.Sorted(maps.Keys(same)), ", ")
	return refusal.OtherPolicy.With(refusal.Fields{"workspace": workspace, "settings": settings})
}

// A Placement is the host's answer to a Need.
type Placement struct {
	Place
	// Policy is set if the workspace is live. Start is then the number of that start, and otherwise of the next.
	Policy *LivePolicy `json:"policy,omitempty"`
	Start  int         `json:"start,omitempty"`
	// Named says that the workspace was started on a machine that the user named.
	Named bool `json:"named,omitempty"`
	// Fenced says that the machine can reach only the host.
	Fenced bool `json:"fenced,omitempty"`
}
