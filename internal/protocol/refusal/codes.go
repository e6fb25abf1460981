package refusal

// commandLine has a sentence for every code. Other front ends replace those that name a flag.
var commandLine = Wording{}

func define(code Code, sentence string) Code {
	commandLine[code] = sentence
	return code
}

// The codes. Their fields are those that their sentences use.
var (
	OtherVersion = define("other_version", "the running playpen-serve is of another version; restart it")
	NotStored    = define("not_stored", "playpen-serve cannot change its ledger: {problem}")
	NotInForce   = define("not_in_force",
		"the change is stored, but not yet in force: {problem}; restart `playpen-serve`")

	BadSetting = define("bad_setting", "--{setting}: {problem}")
	ServerDown = define("server_down",
		"playpen-serve is not running; start it with `playpen-serve`, or add --local to run on this computer")
	LocalOnly = define("local_only",
		"playpen-serve is not running for other machines; start it with `playpen-serve`, "+
			"or add --local to run on this computer")
	GaveUp = define("gave_up", "gave up on the run after {limit}; see `playpen machines`")

	MachineOffline = define("machine_offline",
		"{machine} is not connected (waited {waited}); see `playpen doctor`, or give a longer --wait")
	NoMachine = define("no_machine",
		"no machine is connected (waited {waited}); see `playpen doctor`, "+
			"add one with `playpen invite NAME`, or use --local")

	NoSuchWorkspace = define("no_such_workspace",
		"there is no workspace named \"{workspace}\"; `playpen workspaces` lists them")
	NothingToResume = define("nothing_to_resume",
		"the workspace {workspace} was removed, or has never been used; leave out --resume to start it afresh")
	WorkspaceDestroyed = define("workspace_destroyed",
		"the workspace {workspace} is gone, with its files and packages: {reason}; "+
			"start it afresh with `playpen workspaces remove {workspace}`")
	WorkspaceRemoved = define("workspace_removed", "the workspace {workspace} was removed")
	WorkspaceIsLocal = define("workspace_is_local",
		"the workspace {workspace} is on this computer; add --local, or choose another name")
	WorkspaceElsewhere = define("workspace_elsewhere",
		"the workspace {workspace} is on {machine}; use --on {machine}, or choose another name")

	NotLive        = define("not_live", "the workspace {workspace} is not live; start it with `playpen start {arguments}`")
	NothingToEnter = define("nothing_to_enter",
		"there is no workspace named \"{workspace}\"; make one with `playpen start NAME`, or see `playpen workspaces`")
	StartedMeanwhile = define("started_meanwhile", "the workspace {workspace} has just been started anew; try again")
	OtherPolicy      = define("other_policy",
		"the workspace {workspace} is live under another policy ({settings}), which no command can change; give the same "+
			"settings, or run `playpen stop {workspace}` and start it as you want")
	TooManyLive = define("too_many_live",
		"{machine} has reached its limit of {limit} live workspaces; stop one with `playpen stop NAME`, "+
			"or raise live_workspaces in its runner's config.toml, which an image gets by `playpen-reimage build --file`")
	RunnerTooOld = define("runner_too_old",
		"the runner on {machine} is of an earlier release, which has no live workspaces and no `cp`; "+
			"`playpen upgrade {machine}` says how to replace it")
	StopUnconfirmed = define("stop_unconfirmed",
		"the workspace {workspace} is stopped, but {machine} has not confirmed it; "+
			"any processes there end as soon as it hears from playpen-serve")
	NoSource = define("no_source",
		"the workspace {workspace} was not sent a folder to compare with; use `playpen start --from DIR {workspace}`")
	BothChanged = define("both_changed",
		"nothing was sent, as it would overwrite the workspace's own changes to {files}; "+
			"take those first with `playpen diff {workspace}` and `playpen apply {workspace}`, or undo them there")
	Conflict = define("conflict",
		"nothing was written, because of {conflicts}; undo or move your own version and try again, "+
			"or name the other paths to apply only those")
	NameTheMachine = define("name_the_machine",
		"a job with a secret or a host port must name the machine that gets to use it; add --on and one of {machines}")
	NotFenced = define("not_fenced",
		"an unconfined job has all of the network of {machine}, which is not fenced; "+
			"leave out --allow and --net, or --unconfined")
	RunnerCannotRelay = define("runner_cannot_relay",
		"the runner on {machine} is of an earlier release, which has no secrets and no host ports; "+
			"`playpen upgrade {machine}` says how to replace it")
	NoStream = define("no_stream", "run {run} has no connection to open; see `playpen show {run}`")

	HostFailed     = define("host_failed", "{problem}")
	HostDiskFull   = define("host_disk_full", "{problem}")
	JobNotVerified = define("job_not_verified",
		"playpen-serve cannot verify the job: {problem}; if the keys were changed, restart it")
	RunIDTaken     = define("run_id_taken", "another job has the ID {run}")
	QueueFull      = define("queue_full", "the limit of {limit} queued runs is reached; wait, or cancel some")
	RunNotRecorded = define("run_not_recorded", "cannot record the run: {problem}")
	RunNotRead     = define("run_not_read", "run {run}: {problem}")
	PastCancelling = define("past_cancelling", "{problem}")
	// CancelUnrecorded comes with the note of a run. Whoever cancelled that run has no more to wait for.
	CancelUnrecorded = define("cancel_unrecorded",
		"the job is stopped, but the host cannot record that yet, and keeps trying; if "+
			"its disk is full, make room, as with `playpen gc`")

	BadLabels         = define("bad_labels", "{problem}")
	MachineRevoked    = define("machine_revoked", "{machine} was revoked")
	MachineDeclined   = define("machine_declined", "{problem}")
	LocalRunnerFailed = define("local_runner_failed", "{problem}")
	FetchTooSlow      = define("fetch_too_slow",
		"{machine} took too long to fetch the job; check its network and its log")
	OffersCut = define("offers_cut",
		"{machine} lost its connection {times} times before it could start the job; check its network")
	NoUnconfinedMachine = define("no_unconfined_machine",
		"no machine that permits unconfined jobs is connected (waited {waited}); "+
			"give --allow-unconfined to a machine's `playpen-runner`, or to the `playpen-reimage build` of its image")
	TakenOver     = define("taken_over", takenOver)
	OnlyTakenOver = define("only_taken_over", "no machine could take the job (waited {waited}); "+takenOver)

	BadWorkspaceName     = define("bad_workspace_name", "{problem}")
	WorkspaceNotRecorded = define("workspace_not_recorded", "cannot record the workspace: {problem}")
	WorkspaceTakenOver   = define("workspace_taken_over",
		"the workspace {workspace} is on {machine}, but "+takenOver)
	TooManyWorkspaces = define("too_many_workspaces",
		"{machine} has reached the limit of {limit} workspaces; remove some with `playpen workspaces remove NAME`")

	Quarantined = define("quarantined",
		"{machine} is quarantined, as its reset failed: {reason}; then run `playpen-reimage reset {machine}`")
	NotResetting   = define("not_resetting", "{machine} is not being reset; see `playpen machines`")
	ResetCalledOff = define("reset_called_off", "the reset of {machine} was called off")
	ResetNotByHand = define("reset_not_by_hand",
		"{machine} is reset by the {driver} driver, not by hand; leave out --done")
	ResetDestroysWorkspaces = define("reset_destroys_workspaces",
		"a reset of {machine} would destroy the open workspaces {names}; remove them, or add --force")
	ResetTooFar = define("reset_too_far",
		"it is too late to call off the reset of {machine}; wait for it with `playpen-reimage reset {machine}`")
	ResetByPolicy = define("reset_by_policy",
		"the reset policy of {machine} ({policy}) calls for this reset; change it first with `playpen-reimage setup`")

	CaptureAwaited = define("capture_awaited",
		"another command is waiting for the disk of {machine}; stop that one first")
	CaptureBadChunk = define("capture_bad_chunk",
		"{machine} declared a chunk without a size or a digest; make the stick again")
	CaptureNoGrant = define("capture_no_grant", "the bucket gave no grant: {problem}")
	CaptureGivenUp = define("capture_given_up", "{machine} gave up the capture: {reason}")
	CaptureCut     = define("capture_cut",
		"the connection to {machine} was cut during the capture; run this again, and then capture on the stick")
	CaptureTooLarge = define("capture_too_large",
		"the disk of {machine} needs more than the limit of {limit}; "+
			"raise machine_budget in the host's config.toml")
)

// IsWorkspaceGone reports whether err says that a run's workspace no longer exists.
func IsWorkspaceGone(err error) bool {
	return Is(err, NothingToResume, NothingToEnter, WorkspaceDestroyed, WorkspaceRemoved)
}

const takenOver = "{machine} has run an unconfined job, and takes only jobs that name it; add --on {machine}, " +
	"reset it with `playpen-reimage reset {machine}`, " +
	"or accept it as it is with `playpen-reimage setup --new-baseline {machine}`"
