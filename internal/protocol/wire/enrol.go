package wire

const (
	// EnrolPrefix and then a new Ed25519 public key, in base64, are the SSH user name with which a golden key enrols that
	// one as its machine's working key. The login is all that happens.
	EnrolPrefix = "enrol:"
	// MustEnrol is how the host refuses a golden key that logs in for anything else. Runners compare it, so it never
	// changes. Only a runner that cannot enrol shows it.
	MustEnrol = "this key can only enrol another; upgrade playpen-runner"
	// EnrollingClient is the SSH version string with which a runner that can enrol joins. It counts only then, before
	// any job has been on the machine.
	EnrollingClient = "SSH-2.0-Playpen enrols"
)
