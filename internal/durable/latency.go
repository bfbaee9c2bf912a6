package durable

import "github.com/millrace/millrace/internal/latency"

// SyncLatency returns how long the log's syncs took.
func (s *State) SyncLatency() latency.Histogram { return s.node.SyncLatency() }
