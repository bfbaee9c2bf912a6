package differential

import (
	"fmt"
	"strconv"
)

// fillScript adds ARGV[2] entries, five to a millisecond from ARGV[1] on, whose fields change now and then.
const fillScript = "`for i = 1, math.min(tonumber(ARGV[2]) or 0, 400) do " +
	"redis.call('XADD', KEYS[1], string.format('%d-*', ARGV[1] + i / 5), i % 50 < 45 and 'n' or 'other', i) end`"

// backlogFamily grows streams and pending lists to thousands of entries, so that they span many blocks and chunks.
func backlogFamily() family {
	const mode = "[KEEPREF | DELREF | ACKED]"
	words := streamWords()
	words["many"] = between(1, 400)
	words["long"] = between(300, 1500)
	words["nextms"] = func(g *gen) string {
		ms, _ := lastID(g, currentStream(g))
		return strconv.FormatUint(max(ms, futureMs)%(2*futureMs)+1, 10)
	}
	words["inside"] = func(g *gen) string {
		ms, _ := lastID(g, currentStream(g))
		return fmt.Sprint(ms-min(ms, g.Uint64N(300)), "-", g.IntN(5))
	}
	return family{
		name:  "backlog",
		words: words,
		commands: []command{
			{weight: 6, syntax: "EVAL " + fillScript + " 1 <stream> <nextms> <many>"},
			{weight: 2, syntax: "XTRIM <stream> (MAXLEN [~] <long> | MINID [~] <inside>) " + mode},
			{weight: 4, syntax: "XADD <stream> " + mode + " MAXLEN [~] <long> * n <value>"},
			{weight: 6, syntax: "XDELEX <stream> " + mode + " IDS #{<inside> | <pending>}"},
			{weight: 6, syntax: "(XRANGE | XREVRANGE) <stream> <inside> <inside> [COUNT <many>]"},
			{weight: 3, syntax: "XREAD [COUNT <many>] STREAMS <stream> <inside>"},
			{weight: 4, syntax: "XGROUP CREATE <stream> <group> (0 | <inside>)"},
			{weight: 1, syntax: "XGROUP SETID <stream> <group> <inside>"},
			{weight: 1, syntax: "XGROUP DELCONSUMER <stream> <group> <consumer>"},
			{weight: 10, syntax: "XREADGROUP GROUP <group> <consumer> COUNT <many> [CLAIM <minidle>] STREAMS <stream> (> | > | <inside>)"},
			{weight: 8, build: settleRun},
			{weight: 4, syntax: "XAUTOCLAIM <stream> <group> <consumer> <minidle> <inside> COUNT <many> [JUSTID]"},
			{weight: 3, syntax: "XCLAIM <stream> <group> <consumer> 0 {<inside>} IDLE <idle> [FORCE]"},
			{weight: 3, syntax: "XPENDING <stream> <group> [IDLE <minidle>] <inside> + <many> [<consumer>]"},
			{weight: 3, syntax: "XINFO GROUPS <stream>"},
			{weight: 1, syntax: "COPY <stream> <stream> REPLACE"},
		},
	}
}

// settleRun acknowledges, deletes or releases most of a run of pending entries.
func settleRun(g *gen) []string {
	key, group := keyOf("stream")(g), g.pick("g0", "g1")
	pending := g.ask("XPENDING", key, group, "-", "+", "2000").Elements
	pending = pending[g.IntN(len(pending)+1):]
	ids := []string{"0-1"}
	for _, row := range pending[:min(len(pending), g.IntN(300))] {
		if g.percent(90) {
			ids = append(ids, row.Elements[0].Text)
		}
	}
	count := strconv.Itoa(len(ids))
	heads := [][]string{
		{"XACK", key, group},
		{"XDEL", key},
		{"XACKDEL", key, group, g.pick("KEEPREF", "DELREF", "ACKED"), "IDS", count},
		{"XNACK", key, group, "FAIL", "IDS", count},
	}
	return append(heads[g.IntN(len(heads))], ids...)
}
