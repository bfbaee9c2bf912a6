package node

import (
	"log/slog"

	"github.com/millrace/millrace/internal/config"
)

// reservedDescriptors are kept from clients: 256 for the store's open tables, 128 for
// HTTP, and the rest for the log, compactions, listeners, peers and sockets being refused.
const reservedDescriptors = 512

// fitClients lowers maxclients to what the limit on open files leaves, since a log
// that can't open its next segment stops the server. A limit of 0 is none.
func fitClients(cfg *config.Config, limit int, log *slog.Logger) {
	if limit == 0 {
		return
	}
	reserve := min(reservedDescriptors, limit*3/4)
	if reserve < reservedDescriptors {
		log.Warn("the limit on open files is too low for a large store: raise it with ulimit -n", "limit", limit)
	}
	cfg.ClientCapacity = limit - reserve
	if cfg.MaxClients > cfg.ClientCapacity {
		log.Warn("lowered maxclients to fit the limit on open files: raise that with ulimit -n or LimitNOFILE",
			"maxclients", cfg.ClientCapacity, "limit", limit, "needed", cfg.MaxClients+reservedDescriptors)
		cfg.MaxClients = cfg.ClientCapacity
	}
}
