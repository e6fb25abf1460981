package home

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// HostConfig is a host's config.toml.
type HostConfig struct {
	Version       int      `toml:"version"`
	Addresses     []string `toml:"addresses"`
	Listen        string   `toml:"listen"`
	Port          int      `toml:"port"`
	LostAfter     Duration `toml:"lost_after"`
	MachineBudget Size     `toml:"machine_budget"`
	MinFree       Size     `toml:"min_free"`
	WorkspaceIdle Duration `toml:"workspace_idle"`

	Bucket BucketConfig `toml:"bucket"`
}

const loopback = "127.0.0.1"

// Config reads the host's settings. Those that are left out have their defaults.
func (h Host) Config() (HostConfig, error) {
	data, err := readSettings(h.ConfigFile())
	if err != nil {
		return HostConfig{}, err
	}
	return parseHostConfig(h.ConfigFile(), data)
}

func parseHostConfig(path string, data []byte) (HostConfig, error) {
	c := HostConfig{
		Version: configVersion, Addresses: []string{loopback}, Listen: loopback, Port: DefaultPort,
		LostAfter: Duration{5 * time.Minute}, MachineBudget: Size{50 << 30}, WorkspaceIdle: Duration{24 * time.Hour},
		MinFree: Size{512 << 20},
	}
	if err := decodeSettings(path, data, &c); err != nil {
		return c, err
	}
	if err := c.check(); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func (c HostConfig) check() error {
	if _, err := netip.ParseAddr(c.Listen); err != nil {
		return fmt.Errorf("listen is %q; give an IP address of this computer, or 0.0.0.0 for all", c.Listen)
	}
	switch {
	case c.Port < 1 || c.Port > 65534:
		return fmt.Errorf("port is %d; give one from 1 to 65534, as the bucket takes the next", c.Port)
	case c.LostAfter.Duration < time.Second:
		return errors.New("lost_after is under a second; give a longer time, such as \"5m\"")
	case c.WorkspaceIdle.Duration < time.Second:
		return errors.New("workspace_idle is under a second; give a longer time, such as \"24h\"")
	case c.MachineBudget.Bytes < 1<<20:
		return errors.New("machine_budget is under 1 MiB; give a size with its unit, such as \"50GiB\"")
	case len(c.Addresses) == 0:
		return errors.New("addresses is empty; give a name or IP address by which machines reach this computer")
	}
	for _, address := range c.Addresses {
		if !isHost(address) {
			return fmt.Errorf("%q is not an address; give a host name or IP address alone, with no port", address)
		}
	}
	return c.Bucket.check()
}

func isHost(s string) bool {
	if ip, err := netip.ParseAddr(s); err == nil {
		return !ip.IsUnspecified()
	}
	return s != "" && len(s) <= 253 && s[0] != '-' &&
		strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}

// Endpoints returns HOST:PORT of the share for each address.
func (c HostConfig) Endpoints() []string {
	endpoints := make([]string, len(c.Addresses))
	for i, address := range c.Addresses {
		endpoints[i] = net.JoinHostPort(address, strconv.Itoa(c.Port))
	}
	return endpoints
}

// LoopbackOnly reports whether no other computer can reach the host.
func (c HostConfig) LoopbackOnly() bool { return isLoopback(c.Listen) }

func isLoopback(address string) bool {
	ip, err := netip.ParseAddr(address)
	return err == nil && ip.IsLoopback() || strings.EqualFold(address, "localhost")
}

// RunnerConfig is a runner's config.toml. Flags of the same names override it.
type RunnerConfig struct {
	Version         int    `toml:"version"`
	Jobs            int    `toml:"jobs"`
	Host            string `toml:"host"`
	AllowUnconfined bool   `toml:"allow_unconfined"`
	CacheSize       Size   `toml:"cache_size"`
	LiveWorkspaces  int    `toml:"live_workspaces"`
}

// Config reads the runner's settings, or returns the defaults if it has none.
func (r Runner) Config() (RunnerConfig, error) {
	c := RunnerConfig{Jobs: 1, CacheSize: Size{10 << 30}, LiveWorkspaces: job.DefaultLiveWorkspaces}
	data, err := readSettings(r.ConfigFile())
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	return c, decodeSettings(r.ConfigFile(), data, &c)
}

// A Duration is a setting such as "5m", or a number of seconds.
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(value []byte) (err error) {
	d.Duration, err = text.ParseDuration(string(value))
	return err
}

// A Size is a setting such as "50GiB", or a number of bytes.
type Size struct{ Bytes int64 }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(value []byte) (err error) {
	s.Bytes, err = text.ParseSize(string(value))
	return err
}

// DefaultPort is that of the share, unless the settings name another.
const DefaultPort = 7022

// OwnPorts returns the ports of the share, of the embedded bucket, of `playpen invite`, and the BootPort.
func (c HostConfig) OwnPorts() []uint16 {
	return []uint16{uint16(c.Port), uint16(c.Port + 1), uint16(c.Port + 2), uint16(c.BootPort())}
}

// BootPort is where the rescue system is served while a machine is reset over the network.
func (c HostConfig) BootPort() int { return c.Port + 3 }
