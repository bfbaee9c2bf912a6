package engine

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/system/clock"
)

// ErrDBOutOfRange refuses the number of a database that does not exist.
const ErrDBOutOfRange = resp.Error("ERR DB index is out of range")

const (
	errTimeoutNegative = resp.Error("ERR timeout is negative")
	errTimeoutRange    = resp.Error("ERR timeout is out of range")
)

// ParseDBIndex reads the number of a database.
func (c *Call) ParseDBIndex(arg []byte) (int, error) {
	n, err := resp.IntArgBetween(arg, math.MinInt32, math.MaxInt32)
	if err == nil && (n < 0 || n >= int64(c.Config.Databases)) {
		return 0, ErrDBOutOfRange
	}
	return int(n), err
}

// ParseTimeoutSeconds reads a timeout such as BLPOP's. 0 means for ever.
func (c *Call) ParseTimeoutSeconds(arg []byte) (time.Duration, error) {
	seconds, ok := resp.ParseFloat(arg)
	if !ok {
		return 0, resp.Error("ERR timeout is not a float or out of range")
	}
	switch ms := math.Ceil(seconds * 1000); {
	case ms >= math.MaxInt64:
		return 0, errTimeoutRange
	case ms < 0:
		return 0, errTimeoutNegative
	default:
		return c.checkTimeout(int64(ms))
	}
}

// ParseTimeoutMs reads a timeout such as XREAD's. 0 means for ever.
func (c *Call) ParseTimeoutMs(arg []byte) (time.Duration, error) {
	ms, err := resp.IntArgOr(arg, resp.Error("ERR timeout is not an integer or out of range"))
	if err != nil {
		return 0, err
	}
	return c.checkTimeout(ms)
}

func (c *Call) checkTimeout(ms int64) (time.Duration, error) {
	switch {
	case ms < 0:
		return 0, errTimeoutNegative
	case ms > math.MaxInt64-c.Now:
		return 0, errTimeoutRange
	}
	return clock.Milliseconds(ms), nil
}
