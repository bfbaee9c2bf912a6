package differential

import (
	"fmt"
	"strconv"

	"github.com/millrace/millrace/test/internal/wire"
)

func setFamily() family {
	return family{
		name: "sets",
		commands: []command{
			{weight: 12, syntax: "SADD <set> {<member>}"},
			{weight: 5, syntax: "SADD <set> {<index>}"},
			{weight: 1, build: bulkOf("SADD", "set", func(g *gen) []string { return []string{strconv.Itoa(g.IntN(900) - 100)} })},
			{weight: 8, syntax: "(SREM | SMISMEMBER) <set> {<member>}"},
			{weight: 2, syntax: "SISMEMBER <set> <member>"},
			{weight: 4, syntax: "(SCARD | SMEMBERS) <set>"},
			{weight: 4, syntax: "SMOVE <set> <set> <member>"},
			{weight: 4, syntax: "SPOP <set> [<count>]"},
			{weight: 3, syntax: "SRANDMEMBER <set> [<picks>]"},
			{weight: 6, syntax: "(SUNION | SINTER | SDIFF) {<set>}"},
			{weight: 4, syntax: "(SUNIONSTORE | SINTERSTORE | SDIFFSTORE) <set> {<set>}"},
			{weight: 2, syntax: "SINTERCARD #{<set>} [LIMIT <count>]"},
			{weight: 2, syntax: "SSCAN <set> (0 | 0 | 3) [MATCH m*] [COUNT (1 | 5000)]"},
			{weight: 1, syntax: "DEL <set>"},
		},
		words: map[string]word{"member": anyMember, "picks": pickCount},
		rules: map[string]rule{
			"SMEMBERS":    {compare: unordered},
			"SUNION":      {compare: unordered},
			"SINTER":      {compare: unordered},
			"SDIFF":       {compare: unordered},
			"SSCAN":       scanOfMembers(1),
			"SRANDMEMBER": randomPicks(func(key string, _ bool) []string { return []string{"SMEMBERS", key} }),
			"SPOP":        {follow: followSetPop, compare: func(*exchange) error { return nil }},
		},
	}
}

// followSetPop checks what Millrace popped, and removes the same from Redis.
func followSetPop(x *exchange) ([]string, error) {
	held, popped := leaves(x.askRedis("SMEMBERS", x.args[1])), leaves(x.millrace)
	count := int64(1)
	if len(x.args) > 2 {
		count = wire.Int(x.args[2])
	}
	if want := min(count, int64(len(held))); int64(len(popped)) != want {
		return nil, fmt.Errorf("popped %d members, want %d", len(popped), want)
	}
	return append([]string{"SREM", x.args[1], "never a member"}, popped...), checkPicks(popped, held, 1, true)
}
