package pvetest

import "strings"

// config answers V/config, with the settings of a snapshot if one is named.
func (g State) config(snapshot string) (any, *Fault) {
	lines := g.Config
	if snapshot != "" {
		i := g.find(snapshot)
		if i < 0 {
			return nil, &Fault{Code: 500, Reason: "snapshot '" + snapshot + "' does not exist"}
		}
		lines = g.Snapshots[i].Config
	}
	config := map[string]any{"cores": 2, "memory": "2048", "digest": "5d41402abc4b2a76b9719d911017c592aaf4c61d"}
	config[g.pick("scsi0", "rootfs")] = "local-lvm:vm-100-disk-0,size=16G"
	var raw [][]string
	for line := range strings.Lines(lines) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if strings.HasPrefix(key, "lxc.") {
			raw = append(raw, []string{key, value})
			config["lxc"] = raw
		} else {
			config[key] = value
		}
	}
	return config, nil
}
