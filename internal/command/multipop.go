package command

import (
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/keyspace"
)

// A multiPop is the arguments of LMPOP, ZMPOP and their blocking forms.
type multiPop struct {
	keys    [][]byte
	fromEnd bool // from the right, or from the highest score
	count   int64
}

const errNumKeys = resp.Error("ERR numkeys should be greater than 0")

// parseMultiPop reads "numkeys key... <start | end> [COUNT count]".
func parseMultiPop(args [][]byte, start, end string) (multiPop, error) {
	pop := multiPop{count: 1}
	n, err := parseIntAtLeast(args[0], 1, errNumKeys)
	if err != nil {
		return pop, err
	}
	if n > int64(len(args)-2) {
		return pop, errSyntax
	}
	side, options := args[1+n], args[2+n:]
	if pop.keys, pop.fromEnd = args[1:1+n], is(side, end); !pop.fromEnd && !is(side, start) {
		return pop, errSyntax
	}
	if len(options) >= 2 && is(options[0], "count") {
		pop.count, err = parseIntAtLeast(options[1], 1, resp.Error("ERR count should be greater than 0"))
		options = options[2:]
	}
	if err == nil && len(options) > 0 {
		err = errSyntax
	}
	return pop, err
}

// multiPop runs LMPOP, ZMPOP or their blocking forms, which begin with a timeout.
func (c *Call) multiPop(kind keyspace.Kind, start, end string, popFirst func(*Call, multiPop) (bool, error)) error {
	args, blocking := c.Args[1:], c.Command.has(Blocking)
	if blocking {
		args = args[1:]
	}
	pop, err := parseMultiPop(args, start, end)
	var timeout time.Duration
	if err == nil && blocking {
		timeout, err = c.parseTimeoutSeconds(c.Args[1])
	}
	if err != nil {
		return err
	}
	if found, err := popFirst(c, pop); found || err != nil {
		return err
	}
	if !blocking {
		c.Out.NullArray()
		return nil
	}
	return c.block(blockSpec{keys: pop.keys, kind: kind, timeout: timeout})
}
