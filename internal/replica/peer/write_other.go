//go:build !unix

package peer

import "net"

func writerThatNeverWaits(net.Conn) func(data []byte) (written int) {
	return func([]byte) int { return 0 }
}
