//go:build !unix

package process

// OpenFileLimit returns how many descriptors the process may hold.
func OpenFileLimit() int { return 0 }

func addUsage(*Info) {}
