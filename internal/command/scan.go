package command

import (
	"math"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/redis/glob"
	"github.com/millrace/millrace/internal/redis/resp"
)

func parseScanCursor(arg []byte) (uint64, error) {
	cursor, ok := parseLaxUint(arg)
	if !ok {
		return 0, resp.Error("ERR invalid cursor")
	}
	return cursor, nil
}

// scanOptions are the options of SCAN, HSCAN, SSCAN and ZSCAN.
type scanOptions struct {
	pattern  string
	count    int
	kind     []byte // of SCAN's TYPE; nil for any
	noValues bool
}

// parseScanOptions reads what follows the cursor, as far as the command takes it.
func (c *Call) parseScanOptions(args [][]byte) (scanOptions, error) {
	opts := scanOptions{pattern: "*", count: 10}
	for len(args) > 0 {
		if is(args[0], "novalues") {
			if c.Command.Name != "hscan" {
				return opts, resp.Error("ERR NOVALUES option can only be used in HSCAN")
			}
			opts.noValues, args = true, args[1:]
			continue
		}
		switch {
		case len(args) == 1:
			return opts, errSyntax
		case is(args[0], "match"):
			opts.pattern = string(args[1])
		case is(args[0], "type") && c.Command.Name == "scan":
			opts.kind = append([]byte{}, args[1]...)
		case is(args[0], "count"):
			count, err := parseInt(args[1])
			if err != nil {
				return opts, err
			}
			if count < 1 {
				return opts, errSyntax
			}
			opts.count = int(min(count, math.MaxInt))
		default:
			return opts, errSyntax
		}
		args = args[2:]
	}
	return opts, nil
}

func (o *scanOptions) matches(name string) bool {
	return o.pattern == "*" || glob.Match(o.pattern, name)
}

// finishScan makes a scan's reply of the n elements written since mark.
func (c *Call) finishScan(mark, n int, cursor uint64) {
	var digits [20]byte
	var buf [64]byte
	header := resp.AppendBulk(resp.AppendHeader(buf[:0], '*', 2), strconv.AppendUint(digits[:0], cursor, 10))
	c.Out.Buf = slices.Insert(c.Out.Buf, mark, resp.AppendHeader(header, '*', n)...)
}
