package home

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"playpen/storage"
)

const configTemplate = `# Settings of a Playpen host. Restart playpen-serve after a change.
version = 1

# How machines reach this computer. Invitations carry these.
addresses = ["127.0.0.1"]

# The IP address to listen on; 0.0.0.0 means all of them.
listen = "127.0.0.1"

# The share's port (SSH). The bucket (HTTPS) takes the next one.
port = 7022

# How long a machine may be silent before its run counts as lost.
lost_after = "5m"

# How much one machine's results may take up in the bucket.
machine_budget = "50GiB"

# With less free space than this, the host takes no new work.
min_free = "512MiB"

# How long a workspace may be idle before it is destroyed.
workspace_idle = "24h"
`

// Network is what `playpen init` sets. A zero field leaves that setting alone.
type Network struct {
	Addresses []string
	Listen    string
	Port      int
}

// Init makes the keys and the settings that are missing, and applies n. It never
// replaces a key, and keeps all other settings and comments.
func (h Host) Init(n Network) (HostConfig, error) {
	old, err := readSettings(h.ConfigFile())
	fresh := errors.Is(err, fs.ErrNotExist)
	if fresh {
		old = []byte(configTemplate + bucketTemplate)
	} else if err != nil {
		return HostConfig{}, err
	}
	before, err := parseHostConfig(h.ConfigFile(), old)
	if err != nil {
		return before, err
	}
	want, edited := n.apply(before, string(old))
	if err := want.check(); err != nil {
		return want, err
	}
	if _, err := parseHostConfig(h.ConfigFile(), []byte(edited)); err != nil {
		return want, fmt.Errorf("cannot update %s automatically; make the change by hand", h.ConfigFile())
	}
	if err := h.Keys().makeMissing(); err != nil {
		return want, err
	}
	if !fresh && edited == string(old) {
		return want, nil
	}
	return want, storage.WriteFile(h.ConfigFile(), []byte(edited), 0o600)
}

// apply makes the same changes to the settings and to the text that they came from.
func (n Network) apply(c HostConfig, file string) (HostConfig, string) {
	if n.Listen == "" && len(n.Addresses) > 0 {
		remote := anyRemote(n.Addresses)
		switch {
		case remote && c.LoopbackOnly():
			n.Listen = "0.0.0.0"
		case !remote && strings.EqualFold(n.Addresses[0], "localhost"):
			n.Listen = loopback
		case !remote:
			n.Listen = n.Addresses[0]
		}
	}
	if len(n.Addresses) == 0 && isHost(n.Listen) && slices.Equal(c.Addresses, []string{loopback}) {
		n.Addresses = []string{n.Listen}
	}
	if len(n.Addresses) > 0 {
		c.Addresses = n.Addresses
		file = setLine(file, "addresses", `["`+strings.Join(n.Addresses, `", "`)+`"]`)
	}
	if n.Listen != "" {
		c.Listen = n.Listen
		file = setLine(file, "listen", strconv.Quote(n.Listen))
	}
	if n.Port != 0 {
		c.Port = n.Port
		file = setLine(file, "port", strconv.Itoa(n.Port))
	}
	return c, file
}

// setLine replaces the value of a top-level key, or adds the key at the top.
func setLine(file, key, value string) string {
	at := regexp.MustCompile(`(?im)^[ \t]*` + key + `[ \t]*=[ \t]*(\[[^\]]*\]|[^\s#]+)`).FindStringSubmatchIndex(file)
	if at == nil {
		return key + " = " + value + "\n" + file
	}
	return file[:at[2]] + value + file[at[3]:]
}
