package differential

import (
	"errors"
	"strconv"
	"strings"
)

func listFamily() family {
	const end = "(LEFT | RIGHT)"
	return family{
		name: "lists",
		commands: []command{
			{weight: 24, syntax: "(LPUSH | RPUSH) <list> {<element>}"},
			{weight: 3, syntax: "(LPUSHX | RPUSHX) <list> {<element>}"},
			{weight: 8, syntax: "(LPOP | RPOP) <list> [<count>]"},
			{weight: 2, syntax: "LLEN <list>"},
			{weight: 4, syntax: "LINDEX <list> <index>"},
			{weight: 5, syntax: "LRANGE <list> <index> <index>"},
			{weight: 5, syntax: "LSET <list> <index> <element>"},
			{weight: 6, syntax: "LINSERT <list> (BEFORE | AFTER) <element> <element>"},
			{weight: 5, syntax: "LREM <list> <index> <element>"},
			{weight: 2, syntax: "LTRIM <list> (<index> <index> | 1 -2 | 0 <count>)"},
			{weight: 6, syntax: "LPOS <list> <element> [RANK (-2 | -1 | 1 | 2)] [COUNT <count>] [MAXLEN <count>]"},
			{weight: 4, syntax: "LMOVE <list> <list> " + end + end},
			{weight: 2, syntax: "RPOPLPUSH <list> <list>"},
			{weight: 3, syntax: "LMPOP #{<list>} " + end + " [COUNT <count>]"},
			{weight: 4, parks: true, syntax: "(BLPOP | BRPOP) {<list>} <timeout>"},
			{weight: 4, parks: true, syntax: "BLMOVE <list> <list> " + end + end + " <timeout>"},
			{weight: 2, parks: true, syntax: "BRPOPLPUSH <list> <list> <timeout>"},
			{weight: 3, parks: true, syntax: "BLMPOP <timeout> #{<list>} " + end + " [COUNT <count>]"},
		},
		words: map[string]word{"element": listElement},
		rules: map[string]rule{"LSET": {veto: indexWrapsInRedis}},
	}
}

// Redis cuts LSET's index to 32 bits, and so can overwrite an element that was not named.
func indexWrapsInRedis(_ *gen, args []string) bool {
	_, err := strconv.ParseInt(arg(args, 2), 10, 32)
	return errors.Is(err, strconv.ErrRange)
}

// listElement repeats itself, so that searches hit, and is at times large enough to fill chunks.
func listElement(g *gen) string {
	switch n := g.IntN(10); {
	case n < 6:
		return strconv.Itoa(g.IntN(4))
	case n < 8:
		return anyValue(g)
	}
	return strings.Repeat("x", 3000*(1+g.IntN(3)))
}
