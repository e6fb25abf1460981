//go:build linux

package runner

import (
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// syncWait is how long the disks get to finish their writes before a restart.
const syncWait = 2 * time.Second

// restartableCards returns this computer's MAC addresses, if the runner may restart it.
// The host asks for a restart only if one of them is that of the laptop that it means.
func restartableCards() (cards []string) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		if os.Geteuid() == 0 && len(i.HardwareAddr) > 0 {
			cards = append(cards, i.HardwareAddr.String())
		}
	}
	return cards
}

// reboot restarts this computer at once. It needs no file and no other program, since a job may have deleted them all.
func (r *runner) reboot() {
	r.Logf("restarting this computer, which the host is resetting")
	synced := make(chan struct{})
	go func() {
		unix.Sync()
		close(synced)
	}()
	select {
	case <-synced:
	case <-time.After(syncWait):
	}
	r.Logf("cannot restart this computer: %v", unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART))
}
