package strings

import (
	"slices"

	"github.com/millrace/millrace/internal/engine"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/state/text"
)

type lcsOptions struct {
	length, indexes, withMatchLen bool
	minMatchLen                   int64
}

func parseLCSOptions(args [][]byte) (opts lcsOptions, err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		switch {
		case resp.Is(args[i], "len"):
			opts.length = true
		case resp.Is(args[i], "idx"):
			opts.indexes = true
		case resp.Is(args[i], "withmatchlen"):
			opts.withMatchLen = true
		case resp.Is(args[i], "minmatchlen") && i+1 < len(args):
			i++
			opts.minMatchLen, err = resp.IntArg(args[i])
		default:
			err = resp.ErrSyntax
		}
	}
	if err == nil && opts.length && opts.indexes {
		err = resp.Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return opts, err
}

func lcs(c *engine.Call) error {
	a, errA := c.DB.Text(c.Args[1])
	b, errB := c.DB.Text(c.Args[2])
	if errA != nil || errB != nil {
		return resp.Error("ERR The specified keys must contain string values")
	}
	opts, err := parseLCSOptions(c.Args[3:])
	if err != nil {
		return err
	}
	// Redis's limit is on a table of four bytes a cell. Here it bounds the time.
	if a.Len()+1 > c.Config.ProtoMaxBulkLen/4/(b.Len()+1) {
		return resp.Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	common, runs := text.CommonSubsequence(a.Bytes(), b.Bytes())
	switch {
	case opts.indexes:
		c.Out.Map(2)
		c.Out.BulkString("matches")
		replyLCSRuns(c.Out, runs, opts)
		c.Out.BulkString("len")
		c.Out.Int(len(common))
	case opts.length:
		c.Out.Int(len(common))
	default:
		c.Out.Bulk(common)
	}
	return nil
}

func replyLCSRuns(out *resp.Writer, runs []text.Match, opts lcsOptions) {
	runs = slices.DeleteFunc(runs, func(run text.Match) bool { return int64(run.Len) < opts.minMatchLen })
	out.Array(len(runs))
	for _, run := range runs {
		if opts.withMatchLen {
			out.Array(3)
		} else {
			out.Array(2)
		}
		for _, start := range [...]int{run.A, run.B} {
			out.Array(2)
			out.Int(start)
			out.Int(start + run.Len - 1)
		}
		if opts.withMatchLen {
			out.Int(run.Len)
		}
	}
}
