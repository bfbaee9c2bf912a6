package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/wire"
)

// futureMs is far ahead of the clock. After an ID that late, both servers give * the same value.
const futureMs = 9_000_000_000_000

func streamFamily() family {
	const (
		mode   = "KEEPREF | DELREF | ACKED"
		trim   = "((MAXLEN [=] <length> | MINID [=] <early>) | (MAXLEN ~ <length> | MINID ~ <early>) [LIMIT <count>])"
		fields = "(sku <value> n <value> | sku <value> n <value> | {<value> <value>})"
		group  = "GROUP <group> <consumer> [COUNT <count>] "
		nack   = "(SILENT | FAIL | FATAL)"
	)
	return family{
		name: "streams",
		commands: []command{
			{weight: 70, syntax: "XADD <stream> <newid> " + fields},
			{weight: 8, syntax: "XADD <stream> [NOMKSTREAM] [" + mode + "] [" + trim + "] <newid> " + fields},
			{weight: 10, syntax: "XADD <stream> (IDMP <producer> <iid> | IDMPAUTO <producer>) * {(a | b) (1 | 2)}"},
			{weight: 2, syntax: "XADD <stream> [" + mode + "] IDMP <producer> <iid> " + trim + " * " + fields},
			{weight: 5, syntax: "XTRIM <stream> " + trim + " [" + mode + "]"},
			{weight: 6, syntax: "XDEL <stream> {<id>}"},
			{weight: 6, syntax: "XDELEX <stream> [" + mode + "] IDS #{<id> | <pending>}"},
			{weight: 1, syntax: "XDELEX <stream> IDS #{<id>} (" + mode + ")"},
			{weight: 2, syntax: "XLEN <stream>"},
			{weight: 6, syntax: "XRANGE <stream> (- | <bound>) (+ | <bound>) [COUNT <count>]"},
			{weight: 6, syntax: "XREVRANGE <stream> (+ | <bound>) (- | <bound>) [COUNT <count>]"},
			{weight: 5, syntax: "XREAD [COUNT <count>] STREAMS (<stream> <after> | <stream> <stream> <after> <after>)"},
			{weight: 3, parks: true, syntax: "XREAD [COUNT <count>] BLOCK <timeout> STREAMS (<stream> <after> | <stream> <stream> $ <after>)"},
			{weight: 2, syntax: "XSETID <stream> (<newid> | <id>) [ENTRIESADDED (<count> | 1000)] [MAXDELETEDID <id>]"},
			{weight: 2, syntax: "XCFGSET <stream> {IDMP-DURATION (100 | 5000) | IDMP-MAXSIZE (1 | 2 | 100)}"},
			{weight: 2, syntax: "XIDMPRECORD <stream> <producer> <iid> <id>"},

			{weight: 10, syntax: "XGROUP CREATE <stream> <group> (0 | $ | <id>) [MKSTREAM] [ENTRIESREAD <count>]"},
			{weight: 3, syntax: "XGROUP SETID <stream> <group> (0 | $ | <id> | <id>) [ENTRIESREAD <count>]"},
			{weight: 1, syntax: "XGROUP DESTROY <stream> <group>"},
			{weight: 2, syntax: "XGROUP (CREATECONSUMER | DELCONSUMER) <stream> <group> <consumer>"},
			{weight: 20, syntax: "XREADGROUP " + group + "[[NOACK]] STREAMS (<stream> > | <stream> <stream> > >)"},
			{weight: 6, syntax: "XREADGROUP " + group + "[NOACK] [CLAIM 0] STREAMS (<stream> (0 | <id>) | <stream> <stream> (> | 0) <id>)"},
			{weight: 8, syntax: "XREADGROUP " + group + "[NOACK] [BLOCK 0] CLAIM <minidle> STREAMS (<stream> > | <stream> <stream> > >)"},
			{weight: 6, parks: true, syntax: "XREADGROUP " + group + "[NOACK] BLOCK <timeout> STREAMS (<stream> > | <stream> <stream> > >)"},
			{weight: 8, syntax: "XACK <stream> <group> {<pending>}"},
			{weight: 6, syntax: "XACKDEL <stream> <group> [" + mode + "] IDS #{<pending>}"},
			{weight: 1, syntax: "XACKDEL <stream> <group> IDS #{<pending>} (" + mode + ")"},
			{weight: 6, syntax: "XNACK <stream> <group> " + nack + " IDS #{<pending>} [RETRYCOUNT <count>] [FORCE]"},
			{weight: 1, syntax: "XNACK <stream> <group> " + nack + " [FORCE] [RETRYCOUNT <count>] IDS #{<id>}"},
			{weight: 3, syntax: "XPENDING <stream> <group>"},
			{weight: 6, syntax: "XPENDING <stream> <group> [IDLE <minidle>] (- | <bound>) (+ | <bound>) <count> [<consumer>]"},
			{weight: 10, syntax: "XCLAIM <stream> <group> <consumer> <minidle> {<pending>} " +
				"[IDLE <idle> | TIME <time>] [RETRYCOUNT <count>] [FORCE] [JUSTID] [[LASTID <id>]]"},
			{weight: 6, syntax: "XAUTOCLAIM <stream> <group> <consumer> <minidle> (0 | <bound>) [COUNT <count>] [JUSTID]"},
			{weight: 4, syntax: "XINFO STREAM <stream> [FULL [COUNT <count>]]"},
			{weight: 4, syntax: "XINFO GROUPS <stream>"},
			{weight: 3, syntax: "XINFO CONSUMERS <stream> <group>"},
		},
		words: streamWords(),
		rules: streamRules(),
	}
}

func streamWords() map[string]word {
	return map[string]word{
		"group":    oneOf("g0", "g0", "g1"),
		"consumer": oneOf("ann", "bob", "cy"),
		"producer": oneOf("p0", "p1"),
		"iid":      between(0, 5),
		"length":   oneOf("0", "1", "5", "10", "20", "20", "40", "40", "100"),
		// Idle times lie hours from the thresholds, so that the clock decides nothing.
		"idle":    oneOf("0", "20000000", "40000000"),
		"minidle": oneOf("0", "0", "10000000", "30000000"),
		"time":    oneOf("1000000000000", "1100000000000", strconv.Itoa(futureMs)),
		"newid":   newID,
		"id":      func(g *gen) string { return nearEntry(g, "0") },
		"early":   func(g *gen) string { return nearEntry(g, "6") },
		"pending": pendingID,
		"bound":   func(g *gen) string { return g.pick("", "", "(") + nearEntry(g, "0") },
		"after":   func(g *gen) string { return g.pick("0", "$", "+", nearEntry(g, "0"), nearEntry(g, "0")) },
	}
}

// currentStream returns the key that the command so far has named last.
func currentStream(g *gen) string {
	for _, a := range slices.Backward(g.args) {
		if keyName.MatchString(a) {
			return a
		}
	}
	return ""
}

func splitID(id string) (ms, seq uint64) {
	msText, seqText, _ := strings.Cut(id, "-")
	ms, _ = strconv.ParseUint(msText, 10, 64)
	seq, _ = strconv.ParseUint(seqText, 10, 64)
	return ms, seq
}

func lastID(g *gen, key string) (ms, seq uint64) {
	return splitID(wire.Field(g.ask("XINFO", "STREAM", key), "last-generated-id").Text)
}

func newID(g *gen) string {
	ms, seq := lastID(g, currentStream(g))
	if ms < futureMs && g.percent(50) {
		ms = futureMs
	}
	later := ms + 1 + g.Uint64N(3)
	if g.percent(3) {
		later += 1 << 33
	}
	return g.pick("*", fmt.Sprint(ms, "-*"), fmt.Sprint(ms, "-", seq+1), fmt.Sprint(later), fmt.Sprint(later, "-*"),
		fmt.Sprint(later, "-", g.IntN(3)), fmt.Sprint(later, "-", g.pick("300", "70000", "18446744073709551615")))
}

// nearEntry returns the ID of one of the first entries ("0": of any), or an ID beside it.
func nearEntry(g *gen, first string) string {
	read := g.ask("XREAD", "COUNT", first, "STREAMS", currentStream(g), "0")
	if len(read.Elements) == 0 {
		return g.pick("0", "1-1", strconv.Itoa(futureMs+1))
	}
	id := anyRowID(g, read.Elements[0].Elements[1])
	if g.percent(80) {
		return id
	}
	ms, seq := splitID(id)
	return g.pick(fmt.Sprint(ms), fmt.Sprint(ms+1), fmt.Sprint(ms, "-", seq+1), fmt.Sprint(ms, "-", seq-1))
}

func pendingID(g *gen) string {
	group := arg(g.args, 2)
	if has(g.args[:1], "XDELEX") {
		group = "g0"
	}
	pending := g.ask("XPENDING", currentStream(g), group, "-", "+", "100")
	if len(pending.Elements) == 0 || g.percent(15) {
		return nearEntry(g, "0")
	}
	return anyRowID(g, pending)
}

func anyRowID(g *gen, rows resp.Reply) string {
	return rows.Elements[g.IntN(len(rows.Elements))].Elements[0].Text
}
