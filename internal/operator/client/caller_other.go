//go:build !linux

package client

// Only --local starts a server, and that needs Linux.

func ownInheritance() inheritance { return inheritance{} }

func keepFilesFromChildren() error { return nil }
