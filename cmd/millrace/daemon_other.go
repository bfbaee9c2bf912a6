//go:build !unix

package main

import "errors"

func daemonize(func(ready func()) error) error {
	return errors.New("daemonize is not available on this system: add --daemonize no")
}
