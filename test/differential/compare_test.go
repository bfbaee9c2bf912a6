package differential

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/wire"
)

// An exchange is one command and the two replies to it. A rule may edit the replies before it calls identical.
type exchange struct {
	args            []string
	redis, millrace resp.Reply

	// These read from each server, in the connection's database and in RESP2.
	askRedis, askMillrace func(args ...string) resp.Reply
}

var errDifferent = errors.New("the replies differ")

func identical(x *exchange) error {
	if !reflect.DeepEqual(x.redis, x.millrace) {
		return errDifferent
	}
	return nil
}

// unordered accepts the elements of a reply in any order.
func unordered(x *exchange) error { return sortedBy(1, x) }

// unorderedPairs accepts a map, or a flat array of pairs, in any order.
func unorderedPairs(x *exchange) error { return sortedBy(2, x) }

func sortedBy(width int, x *exchange) error {
	for _, reply := range []*resp.Reply{&x.redis, &x.millrace} {
		groups := slices.SortedFunc(slices.Chunk(reply.Elements, width), func(a, b []resp.Reply) int {
			return slices.CompareFunc(a, b, func(a, b resp.Reply) int {
				return strings.Compare(wire.Format(a), wire.Format(b))
			})
		})
		reply.Elements = slices.Concat(groups...)
	}
	return identical(x)
}

// clockSlackMs is how far apart the servers may run one command on a busy machine.
const clockSlackMs = 30_000

// nearMilliseconds takes every integer in a reply for a time or a duration in milliseconds.
func nearMilliseconds(x *exchange) error { return near(clockSlackMs, x) }

// nearSeconds takes every integer in a reply for a time or a duration in seconds.
func nearSeconds(x *exchange) error { return near(clockSlackMs/1000, x) }

func near(slack int64, x *exchange) error {
	x.walk(func(redis, millrace *resp.Reply) { forgive(slack, redis, millrace) })
	return identical(x)
}

// forgive makes two integers equal if they are close. Negative ones are codes, and must be equal already.
func forgive(slack int64, redis, millrace *resp.Reply) {
	a, b := wire.Int(redis.Text), wire.Int(millrace.Text)
	if redis.Kind == ':' && millrace.Kind == ':' && min(a, b) >= 0 && max(a, b)-min(a, b) <= slack {
		redis.Text = millrace.Text
	}
}

// walk visits the parts of both replies side by side, as far as their shapes agree.
func (x *exchange) walk(visit func(redis, millrace *resp.Reply)) {
	walkBoth(&x.redis, &x.millrace, visit)
}

func walkBoth(redis, millrace *resp.Reply, visit func(redis, millrace *resp.Reply)) {
	if len(redis.Elements) != len(millrace.Elements) {
		return
	}
	visit(redis, millrace)
	for i := range redis.Elements {
		walkBoth(&redis.Elements[i], &millrace.Elements[i], visit)
	}
}

// judge applies a comparison, except to errors: those are always the same to the byte.
func judge(x *exchange, compare func(*exchange) error) error {
	if compare == nil || x.redis.Err() != nil || x.millrace.Err() != nil {
		return identical(x)
	}
	return compare(x)
}

// texts returns the text of each element of a reply.
func texts(reply resp.Reply) []string {
	var all []string
	for _, element := range reply.Elements {
		all = append(all, element.Text)
	}
	return all
}
