package main

import (
	"errors"
	"log/slog"
	"net"
	"os"

	"github.com/millrace/millrace/internal/config"
)

// systemdSocket returns where systemd listens for the server's state, or "" if
// the server is not supervised.
func systemdSocket(cfg *config.Config) string {
	if cfg.Supervised == config.Unsupervised {
		return ""
	}
	return os.Getenv("NOTIFY_SOCKET")
}

// notifySystemd sends a state of sd_notify(3), such as READY=1.
func notifySystemd(cfg *config.Config, log *slog.Logger, state string) {
	socket := systemdSocket(cfg)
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
