//go:build !linux

package client

// Only --local starts a server, and that needs Linux.

func inheritance() string { return "" }

func keepFilesFromChildren() error { return nil }
