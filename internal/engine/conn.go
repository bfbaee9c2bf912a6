package engine

import "github.com/millrace/millrace/internal/redis/resp"

// A Conn is the connection behind a Session.
type Conn interface {
	// Wake says that the session gained output or stopped waiting, other than
	// by its own Execute.
	Wake()
	// Continue is Wake for a command that waited for the store, and has then run as in Execute.
	// The session knows what that reply depends on.
	Continue()
	// Kill has the connection closed soon, without sending what it holds.
	Kill()
	// Info describes the connection as it is now.
	Info() ConnInfo
}

// ConnInfo describes a Conn.
type ConnInfo struct {
	Addr, LocalAddr string
	FD              int
	Local           bool // over loopback or a Unix socket
	Unix            bool
	Sentinel        bool   // it came through the Sentinel port
	Forwarded       bool   // it has a session at the leader too
	Holding         bool   // some of its output waits for a commit
	CertUser        string // whom its TLS certificate signs in, if anyone

	InputBytes, OutputBytes int   // buffered now
	PieceBytes              int   // of a Source's piece, which OutputBytes leaves out
	BytesIn, BytesOut       int64 // in all
}

// A Proxy is a follower's connection, which stands for one of that follower's clients.
type Proxy interface {
	Conn
	// Answered follows each request, whether or not it had a reply.
	Answered()
	// Pushed follows output that answers no request.
	Pushed()
	// SendBack ends the session, and leaves its unanswered requests to the next leader.
	SendBack()
	// Dismiss ends the session, and has the follower close the client.
	Dismiss()
}

// A Source produces a long stretch of a reply piece by piece. It is used by one
// goroutine at a time, but not the engine's, so it must own what it reads.
type Source interface {
	// Next writes a piece of bounded size. An error closes the connection,
	// once what Next wrote is sent.
	Next(out *resp.Writer) (more bool, err error)
	Close()
}

// A Section is a Source that belongs at an offset in Session.Out.
type Section struct {
	Offset int
	Source Source
}
