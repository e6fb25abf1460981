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

	HostFailed     Code = "host_failed"
	HostDiskFull   Code = "host_disk_full"
	JobNotVerified Code = "job_not_verified"
	RunIDTaken     Code = "run_id_taken"
	QueueFull      Code = "queue_full"
	RunNotRecorded Code = "run_not_recorded"
	RunNotRead     Code = "run_not_read"
	PastCancelling Code = "past_cancelling"
	// CancelUnrecorded comes with the note of a run. Whoever cancelled that run has no more to wait for.
	CancelUnrecorded Code = "cancel_unrecorded"

	MachineRevoked      Code = "machine_revoked"
	MachineDeclined     Code = "machine_declined"
	LocalRunnerFailed   Code = "local_runner_failed"
	FetchTooSlow        Code = "fetch_too_slow"
	OffersCut           Code = "offers_cut"
	NoUnconfinedMachine Code = "no_unconfined_machine"
	TakenOver           Code = "taken_over"
	OnlyTakenOver       Code = "only_taken_over"

	BadWorkspaceName     Code = "bad_workspace_name"
	WorkspaceNotRecorded Code = "workspace_not_recorded"
	WorkspaceTakenOver   Code = "workspace_taken_over"
	TooManyWorkspaces    Code = "too_many_workspaces"

	Quarantined             Code = "quarantined"
	NotResetting            Code = "not_resetting"
	ResetCalledOff          Code = "reset_called_off"
	ResetNotByHand          Code = "reset_not_by_hand"
	ResetDestroysWorkspaces Code = "reset_destroys_workspaces"
	ResetTooFar             Code = "reset_too_far"
	ResetByPolicy           Code = "reset_by_policy"

	CaptureAwaited  Code = "capture_awaited"
	CaptureBadChunk Code = "capture_bad_chunk"
	CaptureNoGrant  Code = "capture_no_grant"
	CaptureGivenUp  Code = "capture_given_up"
	CaptureCut      Code = "capture_cut"
	CaptureTooLarge Code = "capture_too_large"
)

// IsWorkspaceGone reports whether err says that a run's workspace no longer exists.
func IsWorkspaceGone(err error) bool {
	return Is(err, NothingToResume, WorkspaceDestroyed, WorkspaceRemoved)
}

const takenOver = "{machine} has run an unconfined job, and takes only jobs that name it; add --on {machine}, " +
	"reset it with `playpen-reimage reset {machine}`, " +
	"or accept it as it is with `playpen-reimage setup --new-baseline {machine}`"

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
	NothingToResume: "the workspace {workspace} was removed, or has never been used; " +
		"leave out --resume to start it afresh",
	WorkspaceDestroyed: "the workspace {workspace} is gone, with its files and packages: {reason}; " +
		"start it afresh with `playpen workspaces remove {workspace}`",
	WorkspaceRemoved:   "the workspace {workspace} was removed",
	WorkspaceIsLocal:   "the workspace {workspace} is on this computer; add --local, or choose another name",
	WorkspaceElsewhere: "the workspace {workspace} is on {machine}; use --on {machine}, or choose another name",

	HostFailed:     "{problem}",
	HostDiskFull:   "{problem}",
	JobNotVerified: "playpen-serve cannot verify the job: {problem}; if the keys were changed, restart it",
	RunIDTaken:     "another job has the ID {run}",
	QueueFull:      "the limit of {limit} queued runs is reached; wait, or cancel some",
	RunNotRecorded: "cannot record the run: {problem}",
	RunNotRead:     "run {run}: {problem}",
	PastCancelling: "{problem}",
	CancelUnrecorded: "the job is stopped, but the host cannot store its end yet, and keeps trying; " +
		"if its disk is full, make room, as with `playpen gc`",

	MachineRevoked:    "{machine} was revoked",
	MachineDeclined:   "{problem}",
	LocalRunnerFailed: "{problem}",
	FetchTooSlow:      "{machine} took too long to fetch the job; check its network and its log",
	OffersCut: "{machine} lost its connection {times} times before it could start the job; " +
		"check its network",
	NoUnconfinedMachine: "no machine that permits unconfined jobs is connected (waited {waited}); " +
		"start one with `playpen-runner --allow-unconfined`",
	TakenOver:     takenOver,
	OnlyTakenOver: "no machine could take the job (waited {waited}); " + takenOver,

	BadWorkspaceName:     "{problem}",
	WorkspaceNotRecorded: "cannot record the workspace: {problem}",
	WorkspaceTakenOver:   "the workspace {workspace} is on {machine}, but " + takenOver,
	TooManyWorkspaces: "{machine} has reached the limit of {limit} workspaces; " +
		"remove some with `playpen workspaces remove NAME`",

	Quarantined: "{machine} is quarantined, as its reset failed: {reason}; " +
		"then run `playpen-reimage reset {machine}`",
	NotResetting:   "{machine} is not being reset; see `playpen machines`",
	ResetCalledOff: "the reset of {machine} was called off",
	ResetNotByHand: "{machine} is reset by the {driver} driver, not by hand; leave out --done",
	ResetDestroysWorkspaces: "a reset of {machine} would destroy the open workspaces {names}; " +
		"remove them, or add --force",
	ResetTooFar: "it is too late to call off the reset of {machine}; " +
		"wait for it with `playpen-reimage reset {machine}`",
	ResetByPolicy: "the policy of {machine} ({policy}) calls for this reset; " +
		"change it first with `playpen-reimage setup`",

	CaptureAwaited:  "another command is waiting for the disk of {machine}; stop that one first",
	CaptureBadChunk: "{machine} declared a chunk without a size or a digest; make the stick again",
	CaptureNoGrant:  "the bucket gave no grant: {problem}",
	CaptureGivenUp:  "{machine} gave up the capture: {reason}",
	CaptureCut: "the connection to {machine} was cut during the capture; " +
		"run this again, and then capture on the stick",
	CaptureTooLarge: "the disk of {machine} needs more than the limit of {limit}; " +
		"raise machine_budget in the host's config.toml",
}
