// Package trace shows commands to an operator, in MONITOR and the slow log, without their secrets.
package trace

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
)

var secretDirectives = sync.OnceValue(config.Secrets)

// shown returns argument i of a command as others may see it. It does not rely on
// the call being well formed, since a mistyped command holds a real password.
func shown(command string, args [][]byte, i int) []byte {
	var secret bool
	switch command {
	case "auth":
		secret = i >= 1
	case "hello":
		secret = i >= 2 && (resp.Is(args[i-1], "auth") || resp.Is(args[i-2], "auth"))
	case "acl|setuser", "acl|getuser", "acl|deluser":
		secret = i >= 2
	case "config|set":
		secret = i >= 3 && slices.ContainsFunc(secretDirectives(), func(name string) bool { return resp.Is(args[i-1], name) })
	}
	if secret {
		return []byte("(redacted)")
	}
	return args[i]
}

// MonitorLine returns what MONITOR sends for a command that ran at a time since the Unix epoch.
func MonitorLine(at time.Duration, db int, client, command string, args [][]byte) []byte {
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", at/time.Second, (at % time.Second).Microseconds(), db, client)
	for i := range args {
		line = appendQuoted(append(line, ' '), shown(command, args, i))
	}
	return append(line, "\r\n"...)
}

// appendQuoted writes any bytes as printable text, in the way that redis-cli reads.
func appendQuoted(dst, arg []byte) []byte {
	const special, escapes = "\\\"\n\r\t\a\b", `\"nrtab`
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, b := range arg {
		switch i := strings.IndexByte(special, b); {
		case i >= 0:
			dst = append(dst, '\\', escapes[i])
		case b < ' ' || b > '~':
			dst = append(dst, '\\', 'x', hex[b>>4], hex[b&0xf])
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}

// A Slowlog keeps the latest commands that took too long.
type Slowlog struct {
	Entries []SlowEntry // oldest first
	nextID  int64
}

// A SlowEntry is one of those commands.
type SlowEntry struct {
	ID               int64
	At, Took         time.Duration // At is since the Unix epoch
	Args             []string
	Addr, ClientName string
}

// Add keeps an entry, with as much of its command's arguments as the settings allow.
func (l *Slowlog) Add(entry SlowEntry, command string, args [][]byte, cfg *config.Config) {
	maxLen := cfg.SlowlogEntryMaxStringLen
	entry.ID, entry.Args = l.nextID, make([]string, min(len(args), cfg.SlowlogEntryMaxArgc))
	for i := range entry.Args {
		switch arg := shown(command, args, i); {
		case i == len(entry.Args)-1 && len(entry.Args) < len(args):
			entry.Args[i] = fmt.Sprintf("... (%d more arguments)", len(args)-i)
		case len(arg) > maxLen:
			entry.Args[i] = fmt.Sprintf("%s... (%d more bytes)", arg[:maxLen], len(arg)-maxLen)
		default:
			entry.Args[i] = string(arg)
		}
	}
	l.nextID++
	l.Entries = append(l.Entries, entry)
	l.Trim(cfg.SlowlogMaxLen)
}

// Trim drops the oldest entries beyond maxLen.
func (l *Slowlog) Trim(maxLen int) {
	if excess := len(l.Entries) - maxLen; excess > 0 {
		clear(l.Entries[:excess])
		l.Entries = l.Entries[excess:]
	}
}
