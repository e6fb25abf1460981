package proxmox

import (
	"errors"
	"strings"
	"testing"
)

func rigWith(t *testing.T, container bool, present, inSnapshot string) *rig {
	return newRig(t, func(k *knobs) { k.Container, k.Config, k.Snapshots[0].Config = container, present, inSnapshot })
}

func TestCheckRefusesWhatARollbackSkips(t *testing.T) {
	const vm, container = false, true
	for _, c := range []struct {
		container  bool
		line, want string
	}{
		{container, "mp0: /srv/data,mp=/data", "a bind mount"},
		{container, "mp12: mp=/data,volume=/srv/data", "a bind mount"},
		{container, "mp0: /dev/sdb1,mp=/data", "a device"},
		{container, "rootfs: /srv/root", "a bind mount"},
		{container, "dev0: /dev/sdb,gid=6", "a device"},
		{container, "lxc.mount.entry: /srv/data data none bind,create=dir 0 0", "a bind mount"},
		{container, "lxc.mount.entry: /srv/data data tmpfs rbind 0 0", "a bind mount"},
		{container, "lxc.mount.entry: /dev/sdb dev/sdb none bind,ro,create=file", "a device"},
		{container, "lxc.mount.entry: /dev/sdb1 data ext4 defaults 0 0", "a mount"},
		{vm, "scsi1: /dev/disk/by-id/ata-X,size=1T", "a disk"},
		{vm, "virtio3: backup=0,file=/srv/disk.raw", "a disk"},
		{vm, "virtiofs0: shared,cache=always", "a folder"},
		{vm, "hostpci0: mapping=nvme", "a PCI device"},
		{vm, "usb0: host=0781:5567", "a USB device"},
		{vm, "usb1: mapping=stick", "a USB device"},
		{vm, "serial0: /dev/ttyUSB0", "a port"},
		{vm, "parallel0: /dev/parport0", "a port"},
	} {
		r := rigWith(t, c.container, "", c.line)
		_, err := r.check()
		r.fails(err, "snapshot golden of guest 100 has "+c.want, c.line, "take it again")

		r = rigWith(t, c.container, c.line, "")
		_, err = r.check()
		r.fails(err, "guest 100 has "+c.want, c.line)
	}
}

func TestCheckAcceptsWhatARollbackRestoresOrNoJobCanChange(t *testing.T) {
	for container, config := range map[bool]string{
		false: `scsihw: virtio-scsi-single
			ide2: /dev/cdrom,media=cdrom
			efidisk0: local-lvm:vm-100-disk-1,efitype=4m
			unused0: local-lvm:vm-100-disk-2
			serial0: socket
			usb0: spice,usb3=1
			description: /srv/notes`,
		true: `mp0: local-zfs:subvol-100-disk-1,mp=/data,backup=0
			dev0: /dev/net/tun
			dev1: deny-write=1,path=/dev/sr0
			lxc.mount.entry: /dev/fuse dev/fuse none bind,create=file 0 0
			lxc.mount.entry: tmpfs scratch tmpfs defaults 0 0
			lxc.mount.entry: /srv/models models none bind,ro 0 0`,
	} {
		if status, err := rigWith(t, container, config, config).check(); err != nil || len(status.Warnings) > 0 {
			t.Error(status, err)
		}
	}
}

func TestCheckWarnsOnceOfASettingThatItCannotJudge(t *testing.T) {
	for _, line := range []string{"args: -drive file=/x", "hookscript: local:snippets/x", "lxc.hook.mount: /x"} {
		r := rigWith(t, strings.HasPrefix(line, "lxc"), line, line)
		status, err := r.check()
		if err != nil || len(status.Warnings) != 1 {
			t.Fatal(line, status, err)
		}
		key, _, _ := strings.Cut(line, ":")
		r.fails(errors.New(status.Warnings[0]), key)
	}
}

// On errNoSnapshot, setup goes on to take one.
func TestABindMountIsNamedBeforeAMissingSnapshot(t *testing.T) {
	r := newRig(t, func(k *knobs) {
		k.Container, k.Snapshots = true, nil
		k.Config = "mp0: /srv/\x1b[2J" + strings.Repeat("x", 5000) + "\nmp1: /b"
	})
	_, err := r.check()
	r.fails(err, "mp0", "mp1")
	if errors.Is(err, errNoSnapshot) {
		t.Error(err)
	}
}
