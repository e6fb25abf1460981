package uplink

import "errors"

// IsRefusal reports whether the true host turned this key away, so that trying again is of no use.
func IsRefusal(err error) bool { return errors.As(err, new(refusal)) }
