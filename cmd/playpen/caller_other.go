//go:build !linux

package main

// Only --local starts a server, and that needs Linux.

func inheritance() string { return "" }

func keepFilesFromChildren() error { return nil }
