package differential

import (
	"errors"
	"strings"

	"github.com/millrace/millrace/test/internal/wire"
)

func connectionFamily() family {
	return family{
		name: "connection",
		commands: []command{
			{weight: 3, syntax: "PING [<value>]"},
			{weight: 2, syntax: "ECHO <value>"},
			{weight: 3, syntax: "SELECT <db>"},
			{weight: 4, syntax: "HELLO [(2 | 3) [AUTH (default | nobody) <value>] [SETNAME <value>]]"},
			{weight: 1, syntax: "AUTH [default | nobody] <value>"},
			{weight: 1, syntax: "RESET"},
			{weight: 1, syntax: "TIME"},
			{weight: 3, syntax: "CLIENT SETNAME <value>"},
			{weight: 3, syntax: "CLIENT GETNAME"},
			{weight: 2, syntax: "CLIENT SETINFO (LIB-NAME | LIB-VER) <value>"},
			{weight: 1, syntax: "CLUSTER (INFO | SLOTS | NODES | KEYSLOT <key>)"},
			{weight: 1, syntax: "NOSUCHCOMMAND [{<value>}]"},
		},
		rules: map[string]rule{
			"AUTH":           {veto: authInMulti},
			"HELLO":          {veto: func(g *gen, args []string) bool { return authInMulti(g, args) || nulInName(g, args) }, compare: compareHello},
			"CLIENT SETNAME": {veto: nulInName},
			"CLIENT SETINFO": {veto: nulInName},
			"TIME":           {compare: compareTime},
		},
	}
}

// When a login fails inside EXEC, Redis leaves that reply out, and its client waits for ever.
func authInMulti(g *gen, args []string) bool { return g.inMulti && has(args, "AUTH") }

// Redis checks a name only as far as its first NUL. Millrace refuses it, so that no name can forge a line of CLIENT LIST.
func nulInName(_ *gen, args []string) bool { return strings.Contains(strings.Join(args, ""), "\x00") }

// Each server numbers its own clients, and lists its own modules.
func compareHello(x *exchange) error {
	wire.Field(x.redis, "id").Text = wire.Field(x.millrace, "id").Text
	wire.Field(x.redis, "modules").Elements = wire.Field(x.millrace, "modules").Elements
	return identical(x)
}

func compareTime(x *exchange) error {
	if len(x.millrace.Elements) != 2 {
		return errDifferent
	}
	redis, millrace := x.redis.Elements, x.millrace.Elements
	apart := wire.Int(redis[0].Text) - wire.Int(millrace[0].Text)
	if max(apart, -apart) > clockSlackMs/1000 || wire.Int(millrace[1].Text) > 999_999 {
		return errors.New("the time is wrong")
	}
	redis[0].Text, redis[1].Text = millrace[0].Text, millrace[1].Text
	return identical(x)
}
