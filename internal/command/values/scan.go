package values

import (
	"math"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/glob"
	"github.com/millrace/millrace/internal/redis/resp"
)

// ParseScanCursor reads the cursor of SCAN or one of its kin.
func ParseScanCursor(arg []byte) (uint64, error) {
	cursor, ok := resp.ParseLaxUint(arg)
	if !ok {
		return 0, resp.Error("ERR invalid cursor")
	}
	return cursor, nil
}

// ScanOptions are the options of SCAN, HSCAN, SSCAN and ZSCAN.
type ScanOptions struct {
	Pattern  string
	Count    int
	Kind     []byte // of SCAN's TYPE; nil for any
	NoValues bool
}

// ParseScanOptions reads what follows the cursor, as far as the command takes it.
func ParseScanOptions(c *engine.Call, args [][]byte) (ScanOptions, error) {
	opts := ScanOptions{Pattern: "*", Count: 10}
	for len(args) > 0 {
		if resp.Is(args[0], "novalues") {
			if c.Command.Name != "hscan" {
				return opts, resp.Error("ERR NOVALUES option can only be used in HSCAN")
			}
			opts.NoValues, args = true, args[1:]
			continue
		}
		switch {
		case len(args) == 1:
			return opts, resp.ErrSyntax
		case resp.Is(args[0], "match"):
			opts.Pattern = string(args[1])
		case resp.Is(args[0], "type") && c.Command.Name == "scan":
			opts.Kind = append([]byte{}, args[1]...)
		case resp.Is(args[0], "count"):
			count, err := resp.IntArg(args[1])
			if err != nil {
				return opts, err
			}
			if count < 1 {
				return opts, resp.ErrSyntax
			}
			opts.Count = int(min(count, math.MaxInt))
		default:
			return opts, resp.ErrSyntax
		}
		args = args[2:]
	}
	return opts, nil
}

// Matches applies the MATCH option.
func (o *ScanOptions) Matches(name string) bool {
	return o.Pattern == "*" || glob.Match(o.Pattern, name)
}

// FinishScan makes a scan's reply of the n elements written since mark.
func FinishScan(c *engine.Call, mark, n int, cursor uint64) {
	var digits [20]byte
	var buf [64]byte
	header := resp.AppendBulk(resp.AppendHeader(buf[:0], '*', 2), strconv.AppendUint(digits[:0], cursor, 10))
	c.Out.Buf = slices.Insert(c.Out.Buf, mark, resp.AppendHeader(header, '*', n)...)
}
