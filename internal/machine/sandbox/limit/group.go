//go:build linux

package limit

import (
	"fmt"
	"strings"
)

// InGroup reports whether p belongs to the process group of that number, as the job knows it.
func (p Process) InGroup(group int) bool {
	_, rest, _ := strings.Cut(p.status, "\nNSpgid:")
	var own int
	_, err := fmt.Sscan(rest, &own)
	return err == nil && own == group
}
