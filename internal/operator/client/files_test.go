package client

import (
	"testing"

	"playpen/internal/protocol/job"
)

func TestAListingHoldsOnlyNames(t *testing.T) {
	for name, isName := range map[string]bool{"é f": true, ".x": true, "..": false, "../x": false, "/": false, "": false} {
		if err := checkListing([]job.FileInfo{{Name: name}}); (err == nil) != isName {
			t.Errorf("%q gives %v", name, err)
		}
	}
}
