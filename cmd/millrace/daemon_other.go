//go:build !unix

package main

import (
	"errors"

	"github.com/millrace/millrace/internal/config"
)

func inheritedTexts() (config.Texts, error) { return config.Texts{}, nil }

func daemonize(config.Texts, func(ready func()) error) error {
	return errors.New("daemonize is not available on this system: add --daemonize no")
}
