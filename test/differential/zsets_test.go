package differential

import "strconv"

func sortedSetFamily() family {
	const (
		limit   = " [LIMIT <index> <index>]"
		combine = " #{(<zset> | <zset> | <set>)} [WEIGHTS {<score>}] [AGGREGATE (SUM | MIN | MAX | COUNT)]"
	)
	return family{
		name: "zsets",
		commands: []command{
			{weight: 16, syntax: "ZADD <zset> [NX | XX] [GT | LT] [CH] {<score> <member>}"},
			{weight: 1, build: bulkOf("ZADD", "zset", func(g *gen) []string {
				return []string{strconv.Itoa(g.IntN(30) - 5), "m" + strconv.Itoa(g.IntN(700))}
			})},
			{weight: 5, syntax: "(ZINCRBY <zset> | ZADD <zset> [NX | XX] [GT | LT] INCR) <score> <member>"},
			{weight: 5, syntax: "ZADD <level> {0 <member>}"},
			{weight: 2, syntax: "SADD <set> {<member>}"},
			{weight: 5, syntax: "(ZREM | ZMSCORE) <zset> {<member>}"},
			{weight: 3, syntax: "(ZCARD <zset> | ZSCORE <zset> <member>)"},
			{weight: 4, syntax: "(ZRANK | ZREVRANK) <zset> <member> [WITHSCORE]"},
			{weight: 4, syntax: "(ZCOUNT | ZCOUNT | ZREMRANGEBYSCORE) <zset> <bound> <bound>"},
			{weight: 3, syntax: "(ZLEXCOUNT | ZLEXCOUNT | ZREMRANGEBYLEX) <level> <lex> <lex>"},
			{weight: 1, syntax: "ZREMRANGEBYRANK <zset> <index> <index>"},
			{weight: 4, syntax: "(ZRANGE | ZREVRANGE) <zset> <index> <index> [REV] [WITHSCORES]"},
			{weight: 4, syntax: "(ZRANGEBYSCORE | ZREVRANGEBYSCORE) <zset> <bound> <bound> [WITHSCORES]" + limit},
			{weight: 3, syntax: "(ZRANGEBYLEX | ZREVRANGEBYLEX) <level> <lex> <lex>" + limit},
			{weight: 6, syntax: "ZRANGE (<zset> <bound> <bound> BYSCORE [WITHSCORES] | <level> <lex> <lex> BYLEX) [REV]" + limit},
			{weight: 2, syntax: "ZRANGESTORE <zset> (<zset> <index> <index> | <zset> <bound> <bound> BYSCORE | <level> <lex> <lex> BYLEX) [REV]" + limit},
			{weight: 4, syntax: "(ZPOPMIN | ZPOPMAX) <zset> [<count>]"},
			{weight: 2, syntax: "ZMPOP #{<zset>} (MIN | MAX) [COUNT <count>]"},
			{weight: 3, syntax: "(BZPOPMIN | BZPOPMAX) {<zset>} <timeout>", parks: true},
			{weight: 2, syntax: "BZMPOP <timeout> #{<zset>} (MIN | MAX) [COUNT <count>]", parks: true},
			{weight: 6, syntax: "(ZUNION | ZINTER)" + combine + " [WITHSCORES]"},
			{weight: 3, syntax: "(ZUNIONSTORE | ZINTERSTORE) <zset>" + combine},
			{weight: 3, syntax: "(ZDIFF | ZDIFFSTORE <zset>) #{(<zset> | <set>)} [WITHSCORES]"},
			{weight: 2, syntax: "ZINTERCARD #{(<zset> | <set>)} [LIMIT <count>]"},
			{weight: 3, syntax: "ZRANDMEMBER <zset> [<picks> | <picks> WITHSCORES]"},
			{weight: 2, syntax: "ZSCAN <zset> (0 | 0 | 3) [MATCH m*] [COUNT (1 | 5000)]"},
			{weight: 2, syntax: "DEL (<zset> | <zset> | <level>)"},
		},
		words: map[string]word{
			"member": anyMember,
			"picks":  pickCount,
			"score":  anyScore,
			"level":  oneOf("zset:level"), // all its scores are equal, unless a mutation spoils that
			"bound":  func(g *gen) string { return g.pick("", "", "(") + g.pick(anyScore(g), anyScore(g), "-inf", "+inf") },
			"lex":    func(g *gen) string { return g.pick("-", "+", "["+anyMember(g), "["+anyMember(g), "("+anyMember(g)) },
		},
		rules: sortedSetRules(),
	}
}

func anyScore(g *gen) string {
	switch n := g.IntN(100); {
	case n < 70:
		return strconv.Itoa(g.IntN(12) - 3)
	case n < 85:
		return strconv.FormatFloat(g.NormFloat64()*1e3, 'g', 1+g.IntN(17), 64)
	}
	return g.pick("inf", "-inf", "0.1", "1e-7", "1e30", "1e308", "0x1p4", "7366813286400001")
}

func sortedSetRules() map[string]rule {
	rules := map[string]rule{
		"ZRANGE":      {veto: func(g *gen, args []string) bool { return has(args, "BYLEX") && scoresDiffer(g, args) }},
		"ZRANGESTORE": {veto: func(g *gen, args []string) bool { return has(args, "BYLEX") && scoresDiffer(g, args[1:]) }},
		"ZSCAN":       scanOfMembers(2),
		"ZRANDMEMBER": randomPicks(func(key string, pairs bool) []string {
			if pairs {
				return []string{"ZRANGE", key, "0", "-1", "WITHSCORES"}
			}
			return []string{"ZRANGE", key, "0", "-1"}
		}),
	}
	for _, name := range []string{"ZLEXCOUNT", "ZREMRANGEBYLEX", "ZRANGEBYLEX", "ZREVRANGEBYLEX"} {
		rules[name] = rule{veto: scoresDiffer}
	}
	return rules
}

// scoresDiffer vetoes a range by member over unequal scores, whose result Redis leaves unspecified.
func scoresDiffer(g *gen, args []string) bool {
	if g.inMulti {
		return true
	}
	all := texts(g.ask("ZRANGE", arg(args, 1), "0", "-1", "WITHSCORES"))
	return arg(all, 1) != arg(all, len(all)-1)
}
