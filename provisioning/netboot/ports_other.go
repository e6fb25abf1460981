//go:build !linux

package netboot

import (
	"context"
	"errors"
	"os"
)

var errNeedsLinux = errors.New("the netboot driver needs a host with Linux; use the manual driver")

func openPorts(context.Context, string, string) ([]*os.File, error) { return nil, errNeedsLinux }

func confine() error { return errNeedsLinux }

// Bind fails, since only Linux has a binder.
func Bind() int { return 1 }
