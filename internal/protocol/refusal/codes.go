package refusal

// The codes. Their fields are those that their sentences use.
const (
	BadSetting Code = "bad_setting"
	ServerDown Code = "server_down"
	LocalOnly  Code = "local_only"
	GaveUp     Code = "gave_up"

	MachineOffline Code = "machine_offline"
	NoMachine      Code = "no_machine"

	NoSuchWorkspace    Code = "no_such_workspace"
	NothingToResume    Code = "nothing_to_resume"
	WorkspaceDestroyed Code = "workspace_destroyed"
	WorkspaceRemoved   Code = "workspace_removed"
	WorkspaceIsLocal   Code = "workspace_is_local"
	WorkspaceElsewhere Code = "workspace_elsewhere"
)

// IsWorkspaceGone reports whether err says that a run's workspace no longer exists.
func IsWorkspaceGone(err error) bool {
	return Is(err, NothingToResume, WorkspaceDestroyed, WorkspaceRemoved)
}

// commandLine has a sentence for every code. Other front ends replace those that name a flag.
var commandLine = Wording{
	BadSetting: "--{setting}: {problem}",
	GaveUp:     "gave up on the run after {limit}; see `playpen machines`",
	ServerDown: "playpen-serve is not running; start it with `playpen-serve`, or add --local to run on this computer",
	LocalOnly: "playpen-serve is not running for other machines; start it with `playpen-serve`, " +
		"or add --local to run on this computer",

	MachineOffline: "{machine} is not connected (waited {waited}); start `playpen-runner` on it, or give a longer --wait",
	NoMachine: "no machine is connected (waited {waited}); start `playpen-runner` on one, " +
		"add one with `playpen invite NAME`, or use --local",

	NoSuchWorkspace: "there is no workspace named \"{workspace}\"; `playpen workspaces` lists them",
	NothingToResume: "the workspace {workspace} was removed, or has never been used; leave out --resume to start it afresh",
	WorkspaceDestroyed: "the workspace {workspace} is gone, with its files and packages: {reason}; " +
		"start it afresh with `playpen workspaces remove {workspace}`",
	WorkspaceRemoved:   "the workspace {workspace} was removed",
	WorkspaceIsLocal:   "the workspace {workspace} is on this computer; add --local, or choose another name",
	WorkspaceElsewhere: "the workspace {workspace} is on {machine}; use --on {machine}, or choose another name",
}
