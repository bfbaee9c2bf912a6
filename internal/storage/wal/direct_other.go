//go:build !linux

package wal

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func setDirect(vfs.File, bool) error { return errors.ErrUnsupported }

func refusesDirect(error) bool { return false }

func preferHugePages([]byte) {}
