package durable

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/storage/files"
)

// Free space is measured this often, and after this much log.
const (
	diskCheckInterval = 500 * time.Millisecond
	diskCheckLogBytes = 1 << 20
	// A shard of a sharded cluster that has written nothing since the last measurement is woken for the next only this often.
	idleDiskCheckInterval = 5 * time.Second
)

type diskWatch struct {
	freeBytes int64 // negative if unknown
	logBytes  int64 // the log's count at the last measurement
	due       timer
	wasLow    bool
}

// DiskLow reports whether commands that add data must be refused, to leave the
// rest of the disk to those that consume and delete.
func (s *State) DiskLow() bool {
	return s.disk.freeBytes >= 0 && s.disk.freeBytes < s.config.DiskReserve || s.stalled != nil
}

func (s *State) watchDisk(now time.Time) (next time.Duration) {
	next, logged := s.disk.due.left(now, true, diskCheckInterval), s.node.Log().Written()-s.disk.logBytes
	if next == 0 || logged >= diskCheckLogBytes {
		s.measureDisk()
		s.disk.due.since, next = now, diskCheckInterval
	}
	if logged == 0 && !s.DiskLow() && s.keyspace.Sharded() {
		return idleDiskCheckInterval
	}
	return next
}

func (s *State) measureDisk() {
	s.disk.freeBytes, s.disk.logBytes = -1, s.node.Log().Written()
	if free, known := files.FreeBytes(s.folder.fs, s.folder.dir); known {
		s.disk.freeBytes = int64(min(free, math.MaxInt64))
	}
	low := s.DiskLow()
	if low == s.disk.wasLow {
		return
	}
	s.disk.wasLow = low
	s.store.SetDiskLow(low)
	if low {
		s.logger.Warn("disk space is low: refusing commands that add data",
			"free_bytes", s.disk.freeBytes, "reserve_bytes", s.config.DiskReserve)
	} else {
		s.logger.Info("there is disk space again: accepting all commands", "free_bytes", s.disk.freeBytes)
	}
}
