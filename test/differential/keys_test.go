package differential

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

func keyFamily() family {
	const (
		condition = "[NX | XX | GT | LT | XX GT | XX LT]"
		sorting   = " [BY <lookup>] [LIMIT <index> <index>] [{GET (# | <lookup>)}] [ASC | DESC] [ALPHA]"
	)
	return family{
		name: "keys",
		commands: []command{
			{weight: 10, syntax: "SET <string> (<count> | <value>)"},
			{weight: 10, syntax: "RPUSH <list> {0 | 1 | 2 | 1.0 | <index>}"},
			{weight: 3, syntax: "SADD <set> {0 | 1 | 2 | <index>}"},
			{weight: 3, syntax: "ZADD <zset> {<index> (0 | 1 | 2 | <index>)}"},
			{weight: 3, syntax: "HSET <hash> f (<count> | <value>)"},
			{weight: 2, syntax: "(DEL | UNLINK) {<key>}"},
			{weight: 3, syntax: "(EXISTS | TOUCH) {<key>}"},
			{weight: 3, syntax: "(RENAME | RENAMENX) (<key> <key> | <list> <list> | <stream> <stream>)"},
			{weight: 5, syntax: "COPY (<key> <key> | <list> <list> | <stream> <stream>) [DB <db>] [REPLACE]"},
			{weight: 3, syntax: "MOVE <key> (0 | 1)"},
			{weight: 1, syntax: "SWAPDB <db> (0 | 1)"},
			{weight: 2, syntax: "SELECT <db>"},
			{weight: 2, syntax: "KEYS <glob>"},
			{weight: 3, syntax: "SCAN 0 [MATCH <glob>] [COUNT <count>] [TYPE (string | LIST | stream | zset | none)]"},
			{weight: 2, syntax: "(DBSIZE | RANDOMKEY)"},
			{weight: 1, build: rarelyFlush},
			{weight: 4, syntax: "(EXPIRE | PEXPIRE) <key> (<ttl> | <ttl> | <ttl> | 0 | -1) [NX | XX]"},
			{weight: 6, syntax: "(EXPIREAT <key> <seconds> | PEXPIREAT <key> <ms>) " + condition},
			{weight: 6, syntax: "(TTL | PTTL | EXPIRETIME | PEXPIRETIME | PERSIST) <key>"},
			{weight: 2, syntax: "OBJECT (REFCOUNT | FREQ) <key>"},
			{weight: 1, syntax: "MEMORY USAGE <key> [SAMPLES <count>]"},
			{weight: 10, syntax: "SORT (<list> | <set> | <zset>)" + sorting + " [STORE (<list> | <key>)]"},
			{weight: 3, syntax: "SORT_RO (<list> | <set> | <zset>)" + sorting},
		},
		words: withExpiryWords(map[string]word{
			"glob":   oneOf("*", "s*", "*:[01]", "l?st:*", "*[^2]", "list:1", ""),
			"lookup": oneOf("string:*", "string:*", "hash:*->f", "hash:*->", "list:*", "nosort"),
		}),
		rules: map[string]rule{
			"KEYS":         {compare: unordered},
			"SCAN":         {veto: inMulti, compare: compareKeyScans},
			"RANDOMKEY":    {veto: inMulti, compare: compareRandomKey},
			"EXPIRE":       {veto: expiryDependsOnTiming},
			"PEXPIRE":      {veto: expiryDependsOnTiming},
			"TTL":          {compare: nearSeconds},
			"EXPIRETIME":   {compare: nearSeconds},
			"PTTL":         {compare: nearMilliseconds},
			"PEXPIRETIME":  {compare: nearMilliseconds},
			"MEMORY USAGE": {compare: sameKind},
			"SORT":         {veto: sortMayTie},
			"SORT_RO":      {veto: sortMayTie},
		},
	}
}

// withExpiryWords adds a long duration, and moments that are long past or far ahead.
func withExpiryWords(words map[string]word) map[string]word {
	maps.Copy(words, map[string]word{
		"ttl":     oneOf("5000000", "90000000"),
		"seconds": oneOf("1", "5000000000", "5000000001", "6000000000"),
		"ms":      oneOf("1", "5000000000000", "5000000000499", "5000000000500", "6000000000000"),
	})
	return words
}

func rarelyFlush(g *gen) []string {
	if g.percent(85) {
		return []string{"DBSIZE"}
	}
	return strings.Fields(g.pick("FLUSHDB", "FLUSHALL") + g.pick("", " SYNC", " ASYNC"))
}

// Whether the same duration ends later than before depends on whether the clock has ticked.
func expiryDependsOnTiming(_ *gen, args []string) bool {
	return soon(arg(args, 2)) || has(args, "GT", "LT")
}

func sameKind(x *exchange) error {
	x.redis.Text = x.millrace.Text
	return identical(x)
}

func compareRandomKey(x *exchange) error {
	if !x.millrace.Null && x.askRedis("EXISTS", x.millrace.Text).Text != "1" {
		return errors.New("there is no such key")
	}
	return sameKind(x)
}

// Cursors are each server's own, so this compares two whole scans with the command's options.
func compareKeyScans(x *exchange) error {
	scan := func(ask func(...string) resp.Reply) (keys []string) {
		for cursor := "0"; ; {
			reply := ask(slices.Concat([]string{"SCAN", cursor}, x.args[2:])...)
			keys = append(keys, texts(reply.Elements[1])...)
			cursor = reply.Elements[0].Text
			if cursor == "0" {
				slices.Sort(keys)
				return slices.Compact(keys)
			}
		}
	}
	if !slices.Equal(scan(x.askRedis), scan(x.askMillrace)) {
		return errors.New("whole scans find different keys")
	}
	return nil
}

// sortMayTie vetoes the sorts whose order Redis leaves open: by equal strings, by strings that are equal up to a
// NUL, and of a set that is not sorted at all.
func sortMayTie(g *gen, args []string) bool {
	alpha, by := has(args, "ALPHA"), has(args, "BY")
	switch {
	case !alpha && !by:
		return false
	case g.inMulti || (alpha && by):
		return true
	case alpha:
		return strings.Contains(strings.Join(texts(g.ask("SORT_RO", args[1], "BY", "nosort")), ""), "\x00")
	}
	for i := range args {
		if has(args[i:i+1], "BY") && !strings.Contains(arg(args, i+1), "*") {
			return !has(args, "STORE") && g.ask("TYPE", args[1]).Text == "set"
		}
	}
	return false
}
