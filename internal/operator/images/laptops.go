package images

import (
	"fmt"
	"strings"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
)

// checkLaptopsKeep refuses to take the name of an image from a laptop that is reset to it with nobody there.
// The name is to go to an image for machine. That is empty if it is to be for none, or to be removed.
func checkLaptopsKeep(c *client.Client, image, machine string) error {
	if !c.Home.Exists() {
		return nil
	}
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	plans, err := l.Plans()
	for _, plan := range plans {
		if plan.Driver != ledger.NetbootDriver || strings.EqualFold(plan.Machine, machine) {
			continue
		}
		restore, err := l.RestoreOf(plan.Machine)
		if err != nil {
			return err
		}
		if name, _, _ := strings.Cut(restore.Image, "@"); strings.EqualFold(name, image) {
			return fmt.Errorf("%s is reset to %s, which must therefore stay an image for it; "+
				"first give it another with `playpen-reimage setup --driver netboot --image IMAGE %[1]s`", plan.Machine, image)
		}
	}
	return err
}
