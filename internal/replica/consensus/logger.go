package consensus

import (
	"log/slog"

	"go.etcd.io/raft/v3"
)

// newRaftLogger passes raft's commentary on at debug level: what an operator
// needs to know arrives as an error from the Node.
func newRaftLogger(logger *slog.Logger) raft.Logger {
	handler := slog.DiscardHandler
	if logger != nil {
		handler = logger.Handler()
	}
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(handler, slog.LevelDebug)}
}
