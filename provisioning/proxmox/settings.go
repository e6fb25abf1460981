package proxmox

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// A setting is one line of a guest's configuration, such as "mp0: /srv/data,mp=/data".
type setting struct{ key, value string }

// checkSettings refuses a guest that can write to something that a rollback does not put back. It reads
// the settings of the snapshot, or the present ones if that is empty, and adds its warnings to status.
func (c *client) checkSettings(ctx context.Context, p place, snapshot string, status *findings) error {
	settings, err := c.settings(ctx, p, snapshot)
	if err != nil {
		return err
	}
	var skipped []string
	for _, s := range settings {
		if what := s.skippedByRollback(); what != "" {
			skipped = append(skipped, fmt.Sprintf("%s (%s: %.60s)", what, s.key, c.clean(s.value)))
		}
		if s.isOpaque() {
			status.warn("guest %d has the setting %s, whose effect Playpen cannot see; "+
				"make sure that it gives the guest nothing to write to but its own disks", c.guest.VMID, c.clean(s.key))
		}
	}
	switch {
	case len(skipped) == 0:
		return nil
	case snapshot == "":
		return fmt.Errorf("guest %d has %s, where a job's changes would outlast a rollback; remove that from the guest",
			c.guest.VMID, c.few(skipped))
	}
	return fmt.Errorf("snapshot %s of guest %d has %s, where a job's changes would outlast a rollback; "+
		"remove that from the guest, then delete the snapshot and take it again", snapshot, c.guest.VMID, c.few(skipped))
}

// settings uses V/config, because V/snapshot/NAME/config leaves out a container's raw LXC settings.
func (c *client) settings(ctx context.Context, p place, snapshot string) ([]setting, error) {
	path := p.path() + "/config"
	if snapshot != "" {
		path += "?snapshot=" + url.QueryEscape(snapshot)
	}
	var config map[string]any
	if err := c.get(ctx, path, &config); err != nil {
		return nil, err
	}
	var settings []setting
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if value, ok := config[key].(string); ok {
			settings = append(settings, setting{key, value})
		}
	}
	// Raw settings may repeat, so they come as a list of pairs.
	raw, _ := config["lxc"].([]any)
	for _, entry := range raw {
		pair, _ := entry.([]any)
		if len(pair) != 2 {
			return nil, c.strange()
		}
		settings = append(settings, setting{fmt.Sprint(pair[0]), fmt.Sprint(pair[1])})
	}
	return settings, nil
}

// skippedByRollback says what the setting gives the guest, if that keeps its state through a rollback.
// A rollback restores the volumes of Proxmox's storages and the configuration, and nothing else.
func (s setting) skippedByRollback() string {
	switch strings.TrimRight(s.key, "0123456789") {
	case "rootfs", "mp":
		if source := s.property("volume"); strings.HasPrefix(source, "/dev/") {
			return "a device of the node"
		} else if strings.HasPrefix(source, "/") {
			return "a bind mount"
		}
	case "ide", "sata", "scsi", "virtio", "efidisk", "tpmstate":
		isPath := strings.HasPrefix(s.property("file"), "/") || strings.HasPrefix(s.property("volume"), "/")
		if isPath && !s.has("media=cdrom") {
			return "a disk of the node"
		}
	case "virtiofs":
		return "a folder shared with the node"
	case "hostpci":
		return "a PCI device"
	case "usb":
		if !strings.EqualFold(s.property("host"), "spice") {
			return "a USB device"
		}
	case "serial", "parallel":
		if s.value != "socket" {
			return "a port of the node"
		}
	case "dev":
		if !s.has("deny-write=1") && !holdsNoState(s.property("path")) {
			return "a device of the node"
		}
	case "lxc.mount.entry":
		return skippedMountEntry(s.value)
	}
	return ""
}

// skippedMountEntry judges a line in the form of fstab: source, place, type and options.
func skippedMountEntry(line string) string {
	fields := strings.Fields(line)
	if len(fields) < 4 {
		return "a mount from outside"
	}
	source, kind, options := fields[0], fields[2], strings.Split(fields[3], ",")
	isBind := slices.Contains(options, "bind") || slices.Contains(options, "rbind")
	inMemory := slices.Contains([]string{"tmpfs", "ramfs", "proc", "sysfs", "devpts", "mqueue"}, kind)
	switch {
	case holdsNoState(source), inMemory && !isBind:
		return ""
	case isBind && strings.HasPrefix(source, "/dev/"): // A read-only mount does not stop writes to a device.
		return "a device of the node"
	case slices.Contains(options, "ro"):
		return ""
	case isBind:
		return "a bind mount"
	}
	return "a mount from outside"
}

// holdsNoState reports whether path is one of the kernel's interfaces that containers are often given.
func holdsNoState(path string) bool {
	return slices.Contains([]string{
		"/dev/net", "/dev/net/tun", "/dev/fuse", "/dev/kvm", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom",
	}, path)
}

// isOpaque reports whether the setting could attach anything, in a way that the API does not show.
func (s setting) isOpaque() bool {
	isHook := strings.HasPrefix(s.key, "lxc.hook.") && s.key != "lxc.hook.version"
	return isHook || slices.Contains([]string{
		"args", "hookscript", "lxc.include", "lxc.mount.fstab", "lxc.cgroup.devices.allow", "lxc.cgroup2.devices.allow",
	}, s.key)
}

// property returns the main part of a value such as "local:vm-100-disk-0,size=8G". Proxmox accepts
// it with or without its name.
func (s setting) property(name string) string {
	for part := range strings.SplitSeq(s.value, ",") {
		if value, named := strings.CutPrefix(part, name+"="); named || !strings.Contains(part, "=") {
			return value
		}
	}
	return ""
}

func (s setting) has(part string) bool { return slices.Contains(strings.Split(s.value, ","), part) }
