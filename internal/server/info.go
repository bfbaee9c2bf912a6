package server

import (
	"crypto/rand"
	"encoding/hex"

	"github.com/millrace/millrace/internal/command"
	"github.com/millrace/millrace/internal/system/process"
)

// newRunID returns 40 random hex digits, as Redis's run_id has.
func newRunID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// Info implements command.Host.
func (l *loop) Info() command.HostInfo {
	stats := l.state.Stats()
	var supervisor string
	if l.config.SystemdSocket() != "" {
		supervisor = "systemd"
	}
	return command.HostInfo{
		Supervisor: supervisor,
		Process:    process.Describe(),
		RunID:      l.runID,

		CommittedIndex:     stats.CommittedIndex,
		CheckpointIndex:    stats.CheckpointIndex,
		Commits:            stats.Commits,
		Checkpoints:        stats.Checkpoints,
		LogBytes:           stats.LogBytes,
		StoreBytes:         stats.StoreBytes,
		DiskFreeBytes:      stats.DiskFreeBytes,
		Saving:             stats.Saving,
		CheckpointsStalled: stats.CheckpointsStalled,
	}
}
