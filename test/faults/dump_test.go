package faults

import (
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/wire"
)

// A dump is everything durable that a client can read. Equal data gives equal dumps.
type dump = unique.Handle[string]

// keysPerType is how many keys of each type a workload uses in each database.
const keysPerType = 2

// dumpCommands reads every key that a workload can make, and counts them all.
func dumpCommands() (commands [][]string) {
	for _, db := range []string{"1", "0"} {
		commands = append(commands, []string{"SELECT", db}, []string{"DBSIZE"})
		for i := range keysPerType {
			for _, read := range []string{
				"GET string%d", "LRANGE list%d 0 -1", "HGETALL hash%d", "SMEMBERS set%d", "ZRANGE zset%d 0 -1 WITHSCORES",
				"XRANGE stream%d - +", "XINFO STREAM stream%d FULL COUNT 0",
			} {
				args := strings.Fields(fmt.Sprintf(read, i))
				commands = append(commands, args)
				if args[0] != "XINFO" {
					commands = append(commands, []string{"PEXPIRETIME", args[1]})
				}
			}
		}
	}
	return append(commands, []string{"XRANGE", "archive", "-", "+"})
}

func (r *running) dump() (dump, error) {
	commands := dumpCommands()
	replies, err := r.pipeline(commands)
	if err != nil {
		return dump{}, err
	}
	var text strings.Builder
	for i, reply := range replies {
		if err := reply.Err(); err != nil && reply.Text != "ERR no such key" {
			return dump{}, fmt.Errorf("%s: %w", wire.Join(commands[i]), err)
		}
		fmt.Fprintln(&text, commands[i], canonical(commands[i][0], reply))
	}
	return unique.Make(text.String()), nil
}

// canonical formats a reply without what may rightly differ after a restart.
func canonical(command string, reply resp.Reply) string {
	group := 1
	switch command {
	case "HGETALL":
		group = 2
	case "SMEMBERS":
	case "XINFO":
		hideVolatile(reply)
		fallthrough
	default:
		return wire.Format(reply)
	}
	var items []string
	for item := range slices.Chunk(reply.Elements, group) {
		items = append(items, wire.Format(resp.Reply{Kind: '*', Elements: item}))
	}
	slices.Sort(items)
	return strings.Join(items, " ")
}

// hideVolatile blanks idle times, which are not logged, and figures about layout.
func hideVolatile(reply resp.Reply) {
	for i, element := range reply.Elements {
		if element.Text == "seen-time" || element.Text == "active-time" || strings.HasPrefix(element.Text, "radix-tree-") {
			reply.Elements[i+1].Text = "0"
		}
		hideVolatile(element)
	}
}

// firstDifference shows where two dumps part.
func firstDifference(got, want dump) string {
	a, b := got.Value(), want.Value()
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	line := strings.LastIndexByte(a[:same], '\n') + 1
	from := max(line, same-60)
	return fmt.Sprintf("in %.40q...\n got %.160q\nwant %.160q", a[line:], a[from:], b[from:])
}
