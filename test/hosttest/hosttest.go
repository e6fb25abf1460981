// Package hosttest makes a host's folder for tests that need no server.
package hosttest

import (
	"path/filepath"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
)

// New returns the client of a host that has just been set up.
func New(t *testing.T) *client.Client {
	c := client.New(home.Host(filepath.Join(t.TempDir(), "host")))
	t.Cleanup(c.Close)
	if _, err := c.Home.Init(home.Network{}); err != nil {
		t.Fatal(err)
	}
	return c
}
