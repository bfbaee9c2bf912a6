package differential

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/redis/resp"
)

// A gen is what words and vetoes know while a command is being made.
type gen struct {
	*rand.Rand
	args    []string // the command so far
	inMulti bool     // the command will be queued, so what ask returns may be stale when it runs

	// ask reads from Redis, in the connection's database and in RESP2, to choose arguments that hit something.
	ask func(args ...string) resp.Reply
}

// A word makes one argument.
type word func(g *gen) string

func (g *gen) percent(n int) bool { return g.IntN(100) < n }

func (g *gen) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func oneOf(choices ...string) word { return func(g *gen) string { return g.pick(choices...) } }

// between makes integers from low to high, both included.
func between(low, high int64) word {
	return func(g *gen) string { return strconv.FormatInt(low+g.Int64N(high-low+1), 10) }
}

const keysPerType = 3

var keyTypes = []string{"string", "list", "hash", "set", "zset", "stream"}

// keyOf makes names such as "list:2", and now and then a name meant for another type.
func keyOf(keyType string) word {
	return func(g *gen) string {
		if g.percent(3) {
			return anyKey(g)
		}
		return keyType + ":" + strconv.Itoa(g.IntN(keysPerType))
	}
}

func anyKey(g *gen) string { return g.pick(keyTypes...) + ":" + strconv.Itoa(g.IntN(keysPerType)) }

func anyValue(g *gen) string {
	switch n := g.IntN(100); {
	case n < 60:
		return "v" + strconv.Itoa(g.IntN(8))
	case n < 80:
		return strconv.Itoa(g.IntN(200) - 50)
	case n < 92:
		return g.pick("", " ", "007", "-0", "1.5", "a\r\nb", "\x00\xff", "żółw", "9223372036854775807")
	}
	return strings.Repeat(g.pick("x", "yz", "long "), 1+g.IntN(120))
}

// commonWords are the placeholders that every family can use.
func commonWords() map[string]word {
	words := map[string]word{
		"key":     anyKey,
		"value":   anyValue,
		"count":   oneOf("0", "1", "1", "2", "2", "3", "5", "10", "100"),
		"index":   between(-6, 6),
		"db":      oneOf("0", "0", "0", "0", "1"),
		"timeout": oneOf("0", "100000000"), // never reached, in seconds or in milliseconds
	}
	for _, keyType := range keyTypes {
		words[keyType] = keyOf(keyType)
	}
	return words
}

var oddArguments = []string{
	"", " ", "0", "1", "2", "-1", "-2", "+1", "01", "-0", " 1", "1 ", "1.5", "1e2", "0x10", "nan", "inf", "-inf",
	"2147483648", "9223372036854775807", "9223372036854775808", "-9223372036854775808", "18446744073709551615",
	"18446744073709551616", "abc", "-", "+", "*", "$", ">", "(", "(1", "[", "0-0", "0-1", "1-", "1-x", "a\r\nb", "missing",
}

// mutate spoils a command in the ways people and programs do. The result may still be valid.
func (g *gen) mutate(args, keywords []string) []string {
	if len(args) == 1 {
		return append(args, g.pick(oddArguments...))
	}
	i, j := 1+g.IntN(len(args)-1), 1+g.IntN(len(args)-1)
	switch g.IntN(10) {
	case 0:
		return slices.Delete(args, i, i+1)
	case 1:
		return args[:i]
	case 2:
		return slices.Insert(args, j, slices.Clone(args[i:min(i+1+g.IntN(2), len(args))])...)
	case 3:
		args[i], args[j] = args[j], args[i]
	case 4:
		return slices.Insert(args, i+1, g.pick(slices.Concat(keywords, keywords, []string{"NOPE"})...))
	case 5:
		return append(args, g.pick(oddArguments...))
	case 6:
		args[0], args[i] = strings.ToLower(args[0]), strings.ToLower(args[i])
	default:
		args[i] = g.pick(oddArguments...)
	}
	return args
}

// arg returns args[i], or "" if there is none.
func arg(args []string, i int) string {
	if i < 0 || i >= len(args) {
		return ""
	}
	return args[i]
}

// has reports whether any argument is one of the keywords.
func has(args []string, keywords ...string) bool {
	return slices.ContainsFunc(args, func(a string) bool { return slices.Contains(keywords, strings.ToUpper(a)) })
}

// soon reports whether a number of seconds or milliseconds could run out during a test.
func soon(duration string) bool {
	n, err := strconv.ParseInt(duration, 10, 64)
	return err == nil && n > 0 && n < 1_000_000
}

// soonAt vetoes a short duration at a position.
func soonAt(position int) func(*gen, []string) bool {
	return func(_ *gen, args []string) bool { return soon(arg(args, position)) }
}

// soonAfter vetoes a short duration after any of the keywords.
func soonAfter(keywords ...string) func(*gen, []string) bool {
	return func(_ *gen, args []string) bool {
		for i := range args {
			if has(args[i:i+1], keywords...) && soon(arg(args, i+1)) {
				return true
			}
		}
		return false
	}
}

// inMulti vetoes queueing, for a command whose compare asks the servers about their present state.
func inMulti(g *gen, _ []string) bool { return g.inMulti }
