package wire

import (
	"net/http"
	"time"

	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/tree"
)

const (
	// Subsystem is the SSH subsystem that carries the control channel.
	Subsystem = "playpen-control"
	// Version is the version of the control protocol. New ops and fields do not
	// raise it: both sides ignore those that they do not know.
	Version = 1
	// MaxSlots is the most jobs that one runner takes at a time.
	MaxSlots = 64
	// PacketSize is the SFTP packet size. A client that asks for larger packets
	// than the server sends would skip data, so both take it from here.
	PacketSize = 128 << 10
	// Joined is the file beside sha256/ that holds all of an index's files end to end.
	Joined = "joined"
	// MaxJoined is the most entries that one read of it covers.
	MaxJoined = 256
	// MaxWholeReport is the most bytes of outputs that go with a report.
	MaxWholeReport = 64 << 10
)

// An Op says what a Message is.
type Op string

// Calls from the runner, with their bodies and answers.
const (
	OpHello   Op = "hello"   // Hello, Welcome. The first message.
	OpPing    Op = "ping"    // Neither has a body.
	OpStart   Op = "start"   // Start, Resume. Only a yes allows the job to execute.
	OpRefuse  Op = "refuse"  // Refusal, in place of a start.
	OpOwn     Op = "own"     // Own, Resume. Starts a published script from the keyboard.
	OpAttach  Op = "attach"  // Start, Resume. Carries on with a started run.
	OpLog     Op = "log"     // Log, with the bytes as data. Not answered.
	OpDeclare Op = "declare" // Page. Precedes a report whose lists are long.
	OpReport  Op = "report"  // Report, Grants. A whole one has its pieces as data, and is answered like OpFinish.
	OpGrant   Op = "grant"   // GrantRequest, Grants.
	OpFinish  Op = "finish"  // No body. A yes means that the host has everything.
	OpConnect Op = "connect" // Connect, Connected. The host makes a connection for a job.

	OpProgress  Op = "progress"  // meter.Progress of a long fetch or upload. Not answered.
	OpSandboxes Op = "sandboxes" // Workspaces, with those that still have a sandbox. Follows each OpWorkspaces.
)

// Messages from the host.
const (
	OpReply  Op = "reply"
	OpOffer  Op = "offer"  // Offer, with the job's bundle as data.
	OpCancel Op = "cancel" // Stop that run.

	OpWorkspaces Op = "workspaces" // Workspaces, whenever it changes.
	OpPrepare    Op = "prepare"    // Prepare, to a machine that is idle.
)

// OpStream goes both ways, and is not answered. It has a chunk of a Stream as data, or else a StreamSignal.
const OpStream Op = "stream"

// OpRelay is OpStream for a connection that the host has made. It has the stream's ID in place of a run's.
const OpRelay Op = "relay"

// Hello opens a session.
type Hello struct {
	Version int `json:"version"`
	// Slots is how many jobs the runner takes at a time. With none, the session
	// stands beside the machine's waiting runner and does not replace it.
	Slots int `json:"slots"`
	// Held lists the runs that the runner still has. The host gives up on the others.
	Held []string `json:"held,omitempty"`
	// LastRun is the last that the machine started, by which the host notices a reset that did nothing.
	LastRun string `json:"last_run,omitempty"`
	// Unconfined says that the runner permits jobs with no sandbox.
	Unconfined bool  `json:"unconfined,omitempty"`
	About      About `json:"about,omitzero"`
	// Live is how many live workspaces the runner keeps at most. That of release 2939045 keeps none.
	Live int `json:"live,omitempty"`
	// Sandboxes lists the workspaces that have a sandbox now.
	Sandboxes []string `json:"sandboxes,omitempty"`
	// Restarts has the MAC addresses of the computer that the runner would restart if it were sent OpRestart.
	Restarts []string `json:"restarts,omitempty"`
	// Upgraded is the signed upgrade that this program came from, and FailedUpgrade the last that did not work.
	Upgraded      Upgrade `json:"upgraded,omitzero"`
	FailedUpgrade Upgrade `json:"failed_upgrade,omitzero"`
}

// Welcome accepts a session.
type Welcome struct {
	Version int `json:"version"`
	// PingMS is how often the host wants to hear from the runner.
	PingMS int64  `json:"ping_ms"`
	Bucket Bucket `json:"bucket,omitzero"`
	// Now is the host's time, by which the runner judges an outside bucket's certificate.
	Now time.Time `json:"now,omitzero"`
}

// Bucket says how to reach a bucket that is part of the host: grants whose URL
// has this Host go to Port at the host's address, under the certificate with this digest.
type Bucket struct {
	Host        string         `json:"host"`
	Port        int            `json:"port"`
	Certificate storage.Digest `json:"certificate"`
	// Authority, if set, holds the PEM certificates to trust for any other grant.
	Authority []byte `json:"authority,omitempty"`
}

// An Offer is what the host adds to a signed job.
type Offer struct {
	// NewWorkspace says that no run has started in the job's workspace. Otherwise
	// a runner that lacks it must refuse, and not make it anew.
	NewWorkspace bool `json:"new_workspace,omitempty"`
	// Content is some of the job's, to save asking for it. It is trusted no more than the share.
	Content [][]byte `json:"content,omitempty"`
	// Patch makes the job's index out of the last large one that this connection was offered.
	Patch *tree.Patch `json:"patch,omitempty"`
	// Authority is the certificate that a job with secrets must trust, as PEM.
	Authority string `json:"authority,omitempty"`
}

// Prepare names the wheel sets that a machine's next jobs are likely to need, with their pins.
type Prepare struct {
	Wheels []string `json:"wheels"`
}

// Workspaces lists all that the machine is to keep.
type Workspaces struct {
	IDs []string `json:"ids,omitempty"`
	// Live has the number of the present start of those that are live. The machine stops all others.
	Live map[string]int `json:"live,omitempty"`
}

// Start asks to execute a run, or to carry on with it.
type Start struct {
	Claim string `json:"claim"`
	// Trouble is why the last upload failed, for the user to read.
	Trouble string `json:"trouble,omitempty"`
}

// Refusal says why a runner will not execute a job.
type Refusal struct {
	Reason        string `json:"reason"`
	WorkspaceGone bool   `json:"workspace_gone,omitempty"`
}

// Own asks to execute a published script.
type Own struct {
	Claim  string   `json:"claim"`
	Script string   `json:"script"`
	Args   []string `json:"args,omitempty"`
}

// Resume says where the host stands with a started run.
type Resume struct {
	Run     string      `json:"run"`
	Offsets job.Offsets `json:"offsets"`
	Cancel  bool        `json:"cancel,omitempty"`
	// Done says that the host wants nothing more of the run.
	Done bool `json:"done,omitempty"`
	// Room is how many bytes of outputs the host will take.
	Room int64 `json:"room"`
	// NoMD5 says that the bucket checks SHA-256, so that pieces need no other digest.
	NoMD5 bool `json:"no_md5,omitempty"`
	// TakesWhole says that the host takes a Report that is Whole.
	TakesWhole bool `json:"takes_whole,omitempty"`
	// Fenced says that the machine can reach only the host, which therefore makes all of the job's connections.
	Fenced bool `json:"fenced,omitempty"`
}

// Log carries part of a log.
type Log struct {
	Stream job.Stream `json:"stream"`
	Offset int64      `json:"offset"`
}

// PageLength is the most files of any list that a Page holds. It keeps a page
// of the longest names under MaxMessageSize.
const PageLength = 250

// A Page is part of the lists of a run's files. Names are bytes, as the job made them.
type Page struct {
	Outputs []File `json:"outputs,omitempty"`
	Skipped []File `json:"skipped,omitempty"`
	// Deleted is as in job.Results. Its files have only their names.
	Deleted []File `json:"deleted,omitempty"`
	// Searched is as in job.Results. Only the last page has it.
	Searched int64 `json:"searched,omitempty"`
}

// A File is an output with its Content, or a file left out with the Reason.
type File struct {
	Name    []byte      `json:"name"`
	Content storage.Ref `json:"content,omitzero"`
	Reason  string      `json:"reason,omitempty"`
	// Executable is as in job.Output.
	Executable bool `json:"executable,omitempty"`
}

// A Report says how a job ended, once its logs and outputs can no longer change.
type Report struct {
	Outcome job.Outcome  `json:"outcome"`
	Logs    job.Logs     `json:"logs"`
	Page                 // The last page.
	Pieces  []Piece      `json:"pieces,omitempty"`
	Denied  []job.Denial `json:"denied,omitempty"`
	// Connections are those that the machine has made itself.
	Connections []job.Connection `json:"connections,omitempty"`
	// Value becomes that of job.Results, unless it is nil.
	Value *[]byte `json:"value,omitempty"`
	// Whole says that the pieces come with it, so that nothing is left to upload or to say.
	Whole bool `json:"whole,omitempty"`
}

// A Piece is one upload; see job.Results.
type Piece struct {
	storage.Ref
	MD5 []byte `json:"md5,omitempty"`
}

// GrantRequest asks for grants for the pieces from that index on.
type GrantRequest struct {
	From int `json:"from"`
}

// Grants holds the grants for a few consecutive pieces. A report's start at the first.
type Grants struct {
	Grants []Grant `json:"grants,omitempty"`
}

// A Grant allows one PUT of one piece, with exactly these headers, for a short time.
type Grant struct {
	URL    string      `json:"url"`
	Header http.Header `json:"header"`
}
