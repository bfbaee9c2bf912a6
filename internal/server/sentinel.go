package server

import (
	"fmt"
	"net"

	"github.com/millrace/millrace/internal/config"
)

// listenSentinel uses TLS if the port that it will send clients to does.
func listenSentinel(on Network, cfg *config.Config) (listeners []listener, err error) {
	if port := &cfg.Replication.SentinelPort; cfg.PeersUseTLS() {
		listeners, err = listenTLS(on, cfg, port)
	} else {
		listeners, err = listenTCP(on, cfg, port, nil)
	}
	if err != nil {
		err = fmt.Errorf("sentinel-port: %w", err)
	}
	return listeners, err
}

func (l *loop) isSentinelPort(local net.Addr) bool {
	tcp, ok := local.(*net.TCPAddr)
	return ok && tcp.Port != 0 && tcp.Port == l.config.Replication.SentinelPort
}
