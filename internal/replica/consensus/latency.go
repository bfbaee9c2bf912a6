package consensus

import "github.com/millrace/millrace/internal/system/latency"

// SyncLatency returns how long the log's syncs took.
func (n *Node) SyncLatency() latency.Histogram { return n.log.SyncLatency() }
