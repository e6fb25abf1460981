package job

// CancelUnrecorded is the Note of a run that was cancelled while the host can store nothing.
// Whoever cancelled it has no more to wait for.
const CancelUnrecorded = "the job is stopped, but the host cannot store its end yet, and keeps trying; " +
	"if its disk is full, make room, as with `playpen gc`"
