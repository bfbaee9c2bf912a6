//go:build !unix

package process

func addUsage(*Info) {}
