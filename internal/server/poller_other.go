//go:build !linux

package server

func newPoller() (poller, error) { return newBellPoller(), nil }
