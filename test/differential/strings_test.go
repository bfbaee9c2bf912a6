package differential

import "strings"

// limitStrings gives both servers the same limit, and one that is cheap to reach.
const limitStrings = "CONFIG SET proto-max-bulk-len 1048576"

func stringFamily() family {
	const (
		expiry     = "(EX <ttl> | PX <ttl> | EXAT <seconds> | PXAT <ms>)"
		comparison = "(IFEQ <current> | IFNE <current> | IFDEQ <digest> | IFDNE <digest>)"
	)
	expiresSoon := soonAfter("EX", "PX")
	return family{
		name:    "strings",
		prepare: []string{limitStrings},
		commands: []command{
			{weight: 12, syntax: "SET <string> <value> [NX | XX] [GET] [" + expiry + " | KEEPTTL]"},
			{weight: 8, syntax: "SET <string> <value> " + comparison + " [GET] [" + expiry + " | KEEPTTL]"},
			{weight: 8, syntax: "SET <string> (<integer> | <float>)"},
			{weight: 3, syntax: "(SETNX | GETSET) <string> <value>"},
			{weight: 2, syntax: "(SETEX | PSETEX) <string> <ttl> <value>"},
			{weight: 3, syntax: "(MSET | MSETNX) {<string> <value>}"},
			{weight: 4, syntax: "MSETEX #{<string> <value>} [NX | XX] [" + expiry + " | KEEPTTL]"},
			{weight: 8, syntax: "(GET | GETDEL | STRLEN | DIGEST) <string>"},
			{weight: 4, syntax: "GETEX <string> [" + expiry + " | PERSIST | " + expiry + "]"},
			{weight: 2, syntax: "MGET {<key>}"},
			{weight: 4, syntax: "DELEX <string> (" + comparison + " | [" + comparison + "])"},
			{weight: 4, syntax: "APPEND <string> <value>"},
			{weight: 4, syntax: "SETRANGE <string> (<count> | <count> | <count> | 40000 | 1048576) <value>"},
			{weight: 5, syntax: "(GETRANGE | SUBSTR) <string> <index> <index>"},
			{weight: 4, syntax: "(INCR | DECR) <string>"},
			{weight: 5, syntax: "(INCRBY | DECRBY) <string> <integer>"},
			{weight: 6, syntax: "INCRBYFLOAT <string> <float>"},
			{weight: 8, syntax: "INCREX <string> [BYINT <integer>] [SATURATE] [LBOUND <integer>] [UBOUND <integer>] " +
				"[" + expiry + " [ENX] | PERSIST]"},
			{weight: 6, syntax: "INCREX <string> [LBOUND <float>] [UBOUND <float>] BYFLOAT <float> [SATURATE] [" + expiry + "]"},
			{weight: 5, syntax: "LCS <string> <string> [LEN] [IDX] [MINMATCHLEN <index>] [WITHMATCHLEN]"},
		},
		words: withExpiryWords(map[string]word{
			"integer": anyInteger,
			"float":   oneOf("0.1", "-2.5", "3", "1e3", "1e-18", "123456789.123456789", "-0.0", "0x1p-3", "1e30", "1e4932", "-1e4932"),
			"current": func(g *gen) string { return g.pick(g.ask("GET", g.args[1]).Text, anyValue(g)) },
			"digest": func(g *gen) string {
				digest := g.ask("DIGEST", g.args[1]).Text
				return g.pick(digest, strings.ToUpper(digest), "0123456789abcdef")
			},
		}),
		rules: map[string]rule{
			"SET":    {veto: func(g *gen, args []string) bool { return expiresSoon(g, args) || answersTwice(args) }},
			"GETEX":  {veto: expiresSoon},
			"MSETEX": {veto: soonAfter("EX", "PX", "EXAT", "PXAT")},
			"INCREX": {veto: expiresSoon},
			"SETEX":  {veto: soonAt(2)},
			"PSETEX": {veto: soonAt(2)},
		},
	}
}

// Redis answers SET with GET and a malformed digest twice: the old value, and then an error.
func answersTwice(args []string) bool {
	for i := range args {
		if has(args[i:i+1], "IFDEQ", "IFDNE") && len(arg(args, i+1)) != 16 {
			return has(args, "GET")
		}
	}
	return false
}

func anyInteger(g *gen) string {
	if g.percent(15) {
		return g.pick("9223372036854775807", "9223372036854775800", "-9223372036854775808", "-9223372036854775800")
	}
	return between(-300, 300)(g)
}

func bitmapFamily() family {
	const (
		get   = "GET <type> <field>"
		write = "(SET | INCRBY) <type> <field> <integer>"
	)
	return family{
		name:    "bitmaps",
		prepare: []string{limitStrings},
		commands: []command{
			{weight: 8, syntax: "SETBIT <string> <bit> (0 | 1)"},
			{weight: 3, syntax: "GETBIT <string> <bit>"},
			{weight: 6, syntax: "BITCOUNT <string> (<edge> <edge> [BYTE | BIT | BIT] | [<index> <index>])"},
			{weight: 8, syntax: "BITPOS <string> (0 | 1) (<edge> <edge> [BYTE | BIT | BIT] | [<index>])"},
			{weight: 6, syntax: "BITOP (AND | OR | XOR | DIFF | DIFF1 | ANDOR | ONE) <key> {<string>}"},
			{weight: 2, syntax: "BITOP NOT <string> <string>"},
			{weight: 12, syntax: "BITFIELD <string> {" + get + " | [OVERFLOW (WRAP | SAT | FAIL)] " + write + " | " + write + "}"},
			{weight: 2, syntax: "BITFIELD_RO <string> {" + get + "}"},
		},
		words: map[string]word{
			"bit":     bitOffset,
			"edge":    between(-40, 40),
			"type":    oneOf("u1", "i1", "u4", "i5", "u8", "i8", "u31", "i32", "u63", "i63", "i64"),
			"field":   func(g *gen) string { return g.pick("", "#") + between(0, 9)(g) },
			"integer": anyInteger,
		},
		rules: map[string]rule{"BITFIELD": {veto: overflowsInRedis}},
	}
}

func bitOffset(g *gen) string {
	if g.percent(5) {
		return g.pick("300000", "8388608")
	}
	return between(0, 90)(g)
}

// Near the lowest integer Redis's own range check overflows, and saturates a signed field at the wrong end.
func overflowsInRedis(_ *gen, args []string) bool {
	return has(args, "SAT") && has(args, "SET") && has(args, "-9223372036854775808", "-9223372036854775800")
}
