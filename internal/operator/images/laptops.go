package images

import (
	"fmt"
	"strings"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/provisioning/debian"
)

// laptopsResetTo returns the machines that are reset over the network to any version of an image.
func laptopsResetTo(c *client.Client, image string) (machines []string, _ error) {
	if !c.Home.Exists() {
		return nil, nil
	}
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	plans, err := l.Plans()
	for _, plan := range plans {
		restore, err := l.RestoreOf(plan.Machine)
		if err != nil {
			return nil, err
		}
		name, _, _ := strings.Cut(restore.Image, "@")
		if plan.Driver == ledger.NetbootDriver && strings.EqualFold(name, image) {
			machines = append(machines, plan.Machine)
		}
	}
	return machines, err
}

// checkLaptopsKeep refuses to take the name of an image from a laptop that is reset to it with nobody there.
// The name is to go to an image for machine. That is empty if it is to be for none, or to be removed.
func checkLaptopsKeep(c *client.Client, image, machine string) error {
	laptops, err := laptopsResetTo(c, image)
	for _, laptop := range laptops {
		if !strings.EqualFold(laptop, machine) {
			return fmt.Errorf("%s is reset to %s, which must therefore stay an image for it; "+
				"first give it another with `playpen-reimage setup --driver netboot --image IMAGE %[1]s`", laptop, image)
		}
	}
	return err
}

// checkNoPasswordServed refuses to put a Wi-Fi password in an image that is served on the LAN.
func checkNoPasswordServed(c *client.Client, image string, wifi *debian.WiFi) error {
	laptops, err := laptopsResetTo(c, image)
	if len(laptops) > 0 && wifi != nil && wifi.Password != "" {
		return fmt.Errorf("anyone on the LAN can read %s while %s is reset to it; leave out --wifi", image, laptops[0])
	}
	return err
}
