package refusal

import "maps"

// The refusals of the socket of playpen-serve itself.
const (
	OtherVersion Code = "other_version"
	NotStored    Code = "not_stored"
	NotInForce   Code = "not_in_force"
)

func init() {
	maps.Copy(commandLine, Wording{
		OtherVersion: "the running playpen-serve is of another version; restart it",
		NotStored:    "playpen-serve cannot change its ledger: {problem}",
		NotInForce:   "the change is stored, but not yet in force: {problem}; restart `playpen-serve`",
	})
}
