//go:build !linux

package poll

// New returns the fastest Poller that the system has.
func New[T any]() (*Poller[T], error) { return NewPortable[T](), nil }
