package differential

import "strconv"

func hashFamily() family {
	const expiry = "EX <duration> | PX <duration> | EXAT <second> | PXAT <millisecond>"
	// Two equal durations end at different times only if a millisecond has passed in between.
	relative := rule{veto: func(_ *gen, args []string) bool { return soon(arg(args, 2)) || has(args, "GT", "LT") }}
	return family{
		name: "hashes",
		commands: []command{
			{weight: 14, syntax: "(HSET | HSET | HMSET) <hash> {<field> <value>}"},
			{weight: 1, build: bulkOf("HSET", "hash", func(g *gen) []string { return []string{"m" + strconv.Itoa(g.IntN(700)), "v"} })},
			{weight: 2, syntax: "HSETNX <hash> <field> <value>"},
			{weight: 6, syntax: "HSETEX <hash> [FNX | FXX] [" + expiry + " | KEEPTTL] FIELDS #{<field> <value>} [FNX | KEEPTTL]"},
			{weight: 6, syntax: "(HGET | HEXISTS | HSTRLEN) <hash> <field>"},
			{weight: 6, syntax: "(HLEN | HGETALL | HKEYS | HVALS) <hash>"},
			{weight: 8, syntax: "(HMGET | HDEL | HDEL) <hash> {<field>}"},
			{weight: 5, syntax: "HGETEX <hash> [" + expiry + " | PERSIST] FIELDS #{<field>} [PERSIST]"},
			{weight: 3, syntax: "HINCRBY <hash> <field> (<index> | <value>)"},
			{weight: 3, syntax: "HINCRBYFLOAT <hash> <field> (<index> | 0.1 | -2.5e3 | 1e4932 | <value>)"},
			{weight: 4, syntax: "(HEXPIRE | HPEXPIRE) <hash> <duration> [NX | XX] FIELDS #{<field>}"},
			{weight: 4, syntax: "HEXPIREAT <hash> <second> [NX | XX | GT | LT] FIELDS #{<field>}"},
			{weight: 4, syntax: "HPEXPIREAT <hash> <millisecond> FIELDS #{<field>} [NX | XX | GT | LT]"},
			{weight: 10, syntax: "(HTTL | HPTTL | HEXPIRETIME | HPEXPIRETIME | HPERSIST | HGETDEL) <hash> FIELDS #{<field>}"},
			{weight: 3, syntax: "HRANDFIELD <hash> [<picks> | <picks> WITHVALUES]"},
			{weight: 3, syntax: "HSCAN <hash> (0 | 0 | 3) [MATCH m*] [COUNT (1 | 5000)] [NOVALUES]"},
			{weight: 2, syntax: "DEL <hash>"},
		},
		words: map[string]word{
			"field":       anyMember,
			"picks":       pickCount,
			"duration":    oneOf("0", "5000000", "7000000", "9000000"),
			"second":      oneOf("1", "5000000000", "5000000001", "6000000000"),
			"millisecond": oneOf("1", "5000000000000", "5000000000001", "6000000000000", "70368744177663"),
		},
		rules: map[string]rule{
			"HGETALL":      {compare: unorderedPairs},
			"HKEYS":        {compare: unordered},
			"HVALS":        {compare: unordered},
			"HSCAN":        scanOfMembers(2),
			"HEXPIRE":      relative,
			"HPEXPIRE":     relative,
			"HGETEX":       {veto: soonAfter("EX", "PX")},
			"HSETEX":       {veto: soonAfter("EX", "PX")},
			"HTTL":         {compare: nearSeconds},
			"HEXPIRETIME":  {compare: nearSeconds},
			"HPTTL":        {compare: nearMilliseconds},
			"HPEXPIRETIME": {compare: nearMilliseconds},
			"HRANDFIELD": randomPicks(func(key string, pairs bool) []string {
				if pairs {
					return []string{"HGETALL", key}
				}
				return []string{"HKEYS", key}
			}),
		},
	}
}
