// Package must ends a test at an error that it does not expect. Only tests and benchmarks import it.
package must

import "testing"

// Succeed fails the test unless err is nil.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Do panics unless err is nil. It is for code that has no test at hand.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get is Do for a call that also returns a value.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}
