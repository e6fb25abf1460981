package client

import (
	"playpen/internal/protocol/job"
	"playpen/storage"
)

// A Request describes a run. The command line, MCP and the Python package all fill one in.
type Request struct {
	Input
	Policy
	// Published says that the Target is the name of a published script.
	Published bool `json:"published"`
	// Workspace keeps files between the runs that name it. With Resume it must exist already.
	Workspace string `json:"workspace"`
	Resume    bool   `json:"resume"`
	// Live says what to do in the Workspace other than running a script. Its Start and Key are filled in later.
	Live job.Live `json:"-"`
	// OnlyLive refuses a script whose Workspace is not live, in place of giving it a sandbox of its own.
	OnlyLive bool `json:"-"`
	// Scratch has the host remove a new workspace once its shell has ended.
	Scratch bool `json:"-"`
	// Detach says that nobody waits for the run, so that by default it waits for a machine as long as it takes.
	Detach bool `json:"-"`
	// Endless gives a command or a cell no timeout, unless the Policy has one.
	Endless bool `json:"endless"`
	// OnOutput, if set, is given the logs as they come, however long they are.
	OnOutput func(job.Stream, []byte) `json:"-"`
	Destination
}

// A Policy says where a job runs and what it may do. Values are as people write them, such as "512M" or "2m",
// and an empty one stands for the default.
type Policy struct {
	Local      bool   `json:"local"`
	On         string `json:"on"`
	Wait       string `json:"wait"`
	Unconfined bool   `json:"-"`

	Timeout string `json:"timeout"`
	Memory  string `json:"memory"`
	CPUs    string `json:"cpus"`
	Pids    string `json:"pids"`
	Disk    string `json:"disk"`

	Net       string            `json:"net"`
	Allow     []string          `json:"allow"`
	Wheels    string            `json:"wheels"`
	Container string            `json:"container"`
	Env       map[string]string `json:"env"`

	// Labels are no part of what is signed. Those of a start go to every run of its workspace.
	Labels job.Labels `json:"labels"`

	HostPorts []string `json:"host_ports"`
	// Secrets are NAME@HOST[:PORT]. SecretValues has the values that are not to be taken from our environment.
	// For a command in a live workspace, it supplies that workspace's secrets anew.
	Secrets      []string          `json:"secrets"`
	SecretValues map[string]string `json:"secret_values"`
	// SecretFiles has the content of the dotenv files that hold a secret. No job may be sent one.
	SecretFiles []storage.Ref `json:"-"`
}

// A Destination says where a run's outputs land.
type Destination struct {
	// Out is the folder that the user chose. Without it, each run gets its own folder in playpen-out.
	Out string `json:"out"`
	// Dir is the folder that holds playpen-out. It is empty for the working folder.
	Dir string `json:"dir"`
	// Nowhere says that nothing lands, so that the outputs of the run before stay the last ones.
	Nowhere bool `json:"-"`
	// IsOutdated, if set, picks the outputs to pass over, because a newer copy has landed.
	IsOutdated func(job.Output) bool `json:"-"`
}
