package main

import (
	"errors"
	"log/slog"
	"net"

	"github.com/millrace/millrace/internal/config"
)

// notifySystemd sends a state of sd_notify(3), such as READY=1.
func notifySystemd(cfg *config.Config, log *slog.Logger, state string) {
	socket := cfg.SystemdSocket()
	if socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		_, err = conn.Write([]byte(state))
		err = errors.Join(err, conn.Close())
	}
	if err != nil {
		log.Warn("can't notify systemd", "state", state, "error", err)
	}
}
