// Package peer is how servers talk to each other, over their client ports.
//
// A connection signs in as any client does, and sends the command Command. From
// then on it carries checksummed frames: a Hello and its Answer, and after those
// either Raft's messages, in both directions, or the files of one snapshot.
//
// Its invariants:
//   - Sending never waits. A message that cannot be queued is lost, as Raft allows.
//   - Each write to a link holds whole frames, unless the socket is full.
//   - Nothing is made up: the only messages that this package sends or delivers
//     by itself are repeats, which any network could have caused.
package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"
)

// Command is the admin command that turns a client's connection into a peer's.
const Command = "millrace.peer"

// A frame is its kind, the length and the CRC-32C of its body, and the body.
const (
	// KindMessage and KindPing begin the writes that may be lost or repeated.
	KindMessage = 0xf1
	KindPing    = 0xf2
	kindNote    = 'N' // JSON
	kindData    = 'D' // a piece of a file

	headerBytes = 9
	// maxBodyBytes leaves room for the largest log entry.
	maxBodyBytes = 1<<30 + 1<<20
	// pieceBytes is how much of a file or a long frame is read at a time.
	pieceBytes = 256 << 10
)

// noteTimeout bounds the wait for a Hello or an Answer.
const noteTimeout = 5 * time.Second

var (
	castagnoli      = crc32.MakeTable(crc32.Castagnoli)
	errDamagedFrame = errors.New("a frame from a peer is damaged")
)

// beginFrame appends a header, which endFrame completes once the body follows it.
func beginFrame(dst []byte, kind byte) []byte { return append(dst, kind, 0, 0, 0, 0, 0, 0, 0, 0) }

func endFrame(frame []byte) {
	body := frame[headerBytes:]
	binary.LittleEndian.PutUint32(frame[1:], uint32(len(body)))
	binary.LittleEndian.PutUint32(frame[5:], crc32.Checksum(body, castagnoli))
}

// A Conn is a connection that carries frames.
type Conn struct {
	net.Conn
	in   *bufio.Reader
	body []byte
}

func newConn(socket net.Conn) *Conn {
	return &Conn{Conn: socket, in: bufio.NewReaderSize(socket, 64<<10)}
}

// readFrame returns a body that is valid until the next call. It calls progress
// before each piece but the first.
func (c *Conn) readFrame(progress func()) (kind byte, body []byte, err error) {
	header, err := c.in.Peek(headerBytes)
	if err != nil {
		return 0, nil, err
	}
	kind, size, sum := header[0], binary.LittleEndian.Uint32(header[1:]), binary.LittleEndian.Uint32(header[5:])
	_, _ = c.in.Discard(headerBytes) // they are buffered
	if size > maxBodyBytes {
		return 0, nil, errDamagedFrame
	}
	// Memory grows with what has arrived, not with what the header claims.
	for body = c.body[:0]; len(body) < int(size); {
		if len(body) > 0 {
			progress()
		}
		start, n := len(body), min(int(size)-len(body), pieceBytes)
		body = slices.Grow(body, n)[:start+n]
		if _, err := io.ReadFull(c.in, body[start:]); err != nil {
			return 0, nil, err
		}
	}
	if cap(body) <= maxIdleBuffer {
		c.body = body
	}
	if crc32.Checksum(body, castagnoli) != sum {
		return 0, nil, errDamagedFrame
	}
	return kind, body, nil
}

func (c *Conn) expect(want byte) ([]byte, error) {
	kind, body, err := c.readFrame(func() {})
	if err == nil && kind != want {
		err = errDamagedFrame
	}
	return body, err
}

func writeNote[Note any](c *Conn, note Note) error {
	body, err := json.Marshal(note)
	if err != nil {
		return err
	}
	frame := append(beginFrame(nil, kindNote), body...)
	endFrame(frame)
	_, err = c.Write(frame)
	return err
}

func readNote[Note any](c *Conn) (note Note, err error) {
	body, err := c.expect(kindNote)
	if err == nil {
		err = json.Unmarshal(body, &note)
	}
	return note, err
}

// CloseWith has the connection closed when ctx ends, until release is called.
func (c *Conn) CloseWith(ctx context.Context) (release func() bool) {
	return context.AfterFunc(ctx, c.Drop)
}

// Drop closes the connection, with no wait for a TLS peer to take its leave.
func (c *Conn) Drop() {
	socket := c.Conn
	if wrapped, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = wrapped.NetConn()
	}
	_ = socket.Close() // there is nobody left to tell
}

// A Purpose is what a connection is opened for.
type Purpose string

// The purposes. The first three end with the Answer.
const (
	ToProbe  Purpose = "probe"  // who is there?
	ToJoin   Purpose = "join"   // make the sender a member
	ToInvite Purpose = "invite" // join the sender's group
	ToLink   Purpose = "link"   // carry Raft's messages
	ToFetch  Purpose = "fetch"  // send a snapshot
)

// protocolVersion changes when servers of two builds can no longer work together.
const protocolVersion = 1

// A Hello opens a connection.
type Hello struct {
	Version int
	Purpose Purpose
	Group   string
	ID      uint64
	Address string // the sender's. Without a host, that of its end of the connection
	Dialed  string // the receiver's, as the sender knows it
	To      uint64 // the member that the sender expects, or 0
	Replica bool   // whoever joins is to stay without a vote
}

// An Answer follows a Hello.
type Answer struct {
	Refusal string
	Group   string
	ID      uint64
	Leader  string
	// Waiting says that the server is empty, and would form a group with Peers.
	Waiting bool
	Peers   []string
	// Members is the stored form of a membership that includes the sender.
	Members []byte
}

// A RefusedError is a peer's reason for not doing what it was asked.
type RefusedError struct {
	Address, Reason string
}

func (e *RefusedError) Error() string { return e.Address + " refuses: " + e.Reason }

// Open dials address and sends hello. Unless it fails, the caller drops the Conn.
func (d Dialer) Open(ctx context.Context, address string, hello Hello) (*Conn, Answer, error) {
	socket, err := d.Dial(ctx, address)
	if err != nil {
		return nil, Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	c := newConn(socket)
	defer c.CloseWith(ctx)()
	if host, port, err := net.SplitHostPort(hello.Address); err == nil && host == "" {
		host, _, _ = net.SplitHostPort(socket.LocalAddr().String()) // a TCP address has both
		hello.Address = net.JoinHostPort(host, port)
	}
	hello.Version, hello.Dialed = protocolVersion, address
	answer, err := c.greet(ctx, hello)
	if err != nil {
		c.Drop()
		return nil, answer, err
	}
	return c, answer, nil
}

func (c *Conn) greet(ctx context.Context, hello Hello) (answer Answer, err error) {
	if err = Request(ctx, c.Conn, Command); err == nil {
		err = writeNote(c, hello)
	}
	if err == nil {
		answer, err = readNote[Answer](c)
	}
	switch {
	case err != nil:
		return answer, fmt.Errorf("greet %s: %w", hello.Dialed, err)
	case answer.Refusal != "":
		return answer, &RefusedError{hello.Dialed, answer.Refusal}
	}
	return answer, nil
}

// Ask is Open for a purpose that ends with the Answer.
func (d Dialer) Ask(ctx context.Context, address string, hello Hello) (Answer, error) {
	c, answer, err := d.Open(ctx, address, hello)
	if err == nil {
		c.Drop()
	}
	return answer, err
}

// Accept confirms a client's Command and reads its Hello. Unless it fails, the
// caller replies and drops the Conn.
func Accept(ctx context.Context, socket net.Conn) (*Conn, Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	c := newConn(socket)
	defer c.CloseWith(ctx)()
	var hello Hello
	_, err := io.WriteString(c, "+OK\r\n")
	if err == nil {
		hello, err = readNote[Hello](c)
	}
	if err == nil && hello.Version != protocolVersion {
		err = fmt.Errorf("peer protocol %d was asked of a server that speaks %d", hello.Version, protocolVersion)
		_ = c.Reply(Answer{Refusal: err.Error()}) // it is dropped either way
	}
	if err != nil {
		c.Drop()
		return nil, hello, err
	}
	return c, hello, nil
}

// Reply answers the Hello, or says what became of a snapshot.
func (c *Conn) Reply(answer Answer) error { return writeNote(c, answer) }

// AwaitReply reads what the other side passes to Reply.
func (c *Conn) AwaitReply() (Answer, error) { return readNote[Answer](c) }
