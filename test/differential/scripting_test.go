package differential

import (
	"crypto/sha1"
	"fmt"
	"strconv"
	"strings"
)

func scriptingFamily() family {
	known := []string{"return {KEYS, ARGV}", "return redis.call('SET', KEYS[1], ARGV[1])", "#!lua flags=no-writes\nreturn 1", "#!lua\nreturn 2"}
	return family{
		name: "scripting",
		commands: []command{
			{weight: 12, syntax: "EVAL <library-call> 0"},
			{weight: 3, syntax: "EVAL <conversion> 0"},
			{weight: 5, syntax: "(EVAL | EVAL | EVAL_RO) <command-call> 1 <key> <value>"},
			{weight: 1, syntax: "(EVAL | EVAL_RO) <known> #{<string>} {<value>}"},
			{weight: 1, syntax: "(EVALSHA | EVALSHA_RO) <sha> #{<string>} {<value>}"},
			{weight: 1, syntax: "SCRIPT (LOAD <known> | EXISTS {<sha>} | FLUSH [SYNC | ASYNC] | KILL)"},
		},
		words: map[string]word{
			"library-call": func(g *gen) string { return luaGrammar.expand(g, "@libraryCall", 0) },
			"conversion":   func(g *gen) string { return luaGrammar.expand(g, "@protocol return @result", 0) },
			"command-call": func(g *gen) string { return luaGrammar.expand(g, "@commandCall", 0) },
			"known":        oneOf(known...),
			"sha":          func(g *gen) string { return fmt.Sprintf("%x", sha1.Sum([]byte(g.pick(known...)))) },
		},
		rules: map[string]rule{
			"EVAL":        {veto: notLuaAt(1)},
			"EVAL_RO":     {veto: notLuaAt(1)},
			"SCRIPT LOAD": {veto: notLuaAt(2)},
		},
		prepare: []string{"SCRIPT FLUSH"},
	}
}

// notLuaAt vetoes a script that mutation has spoilt, since syntax errors are worded differently.
func notLuaAt(position int) func(*gen, []string) bool {
	return func(_ *gen, args []string) bool {
		source := arg(args, position)
		return source != "" && (!strings.Contains(source, "return") || source == strings.ToLower(source) && args[0] == strings.ToLower(args[0]))
	}
}

// A grammar gives the alternatives for each @name, separated by " | ". The first must lead to an end.
type grammar map[string]string

func (rules grammar) expand(g *gen, template string, depth int) string {
	const maxDepth = 7
	var text strings.Builder
	for {
		literal, rest, found := strings.Cut(template, "@")
		text.WriteString(literal)
		if !found {
			return text.String()
		}
		template = strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
		name := rest[:len(rest)-len(template)]
		if name == "byte" {
			text.WriteString(`\` + strconv.Itoa(128+g.IntN(128)))
			continue
		}
		choices := strings.Split(rules[name], " | ")
		if depth >= maxDepth && strings.Contains(rules[name], "@"+name) {
			choices = choices[:1]
		}
		text.WriteString(rules.expand(g, g.pick(choices...), depth+1))
	}
}

// shown gives a script the function show, which makes a reply of any values. It sorts the fields of a table, since
// their order is not Redis's. The script comes first, so that a failure's report starts with it.
func shown(script string) string {
	return "local function script(show) " + script + " end\n" + show + "return script(show)"
}

const show = `local function show(v)
	if type(v) == 'function' then return 'function' end
	if type(v) == 'number' then return v ~= v and 'NaN' or string.format('%.17g', v + 0) end
	if type(v) ~= 'table' then return type(v) .. ' ' .. tostring(v) end
	local fields = {}
	for key, value in pairs(v) do fields[#fields + 1] = show(key) .. '=' .. show(value) end
	table.sort(fields)
	return '{' .. table.concat(fields, ', ') .. '}'
end
`

// Sources are written without "|" and "@" of their own.
var luaGrammar = grammar{
	"libraryCall": shown("return show{@call}"),
	"call": "string.find(@text, @pattern, @index) | string.match(@text, @pattern) | string.find(@text, @text, @index, true) | " +
		"string.gsub(@text, @pattern, @replacement) | string.gsub(@text, @pattern, @replacement, @index) | string.gmatch(@text, @pattern)() | " +
		"string.format('%@flags@verb', @scalar) | string.format('%@flags@verb', @number) | (@text):sub(@index, @index) | (@text):byte(@index, @index) | " +
		"string.rep(@text, @index) | string.upper(@any) | string.char(@index) | tostring(@number) | @number .. '' | tonumber(@numeral) | " +
		"tonumber(@numeral, @base) | (@numeral) + 0 | -@operand | @operand * @operand | @operand .. @operand | @operand < @operand | " +
		"unpack({1, 2, 3}, @index, @index) | select(@index, 1, 2, 3) | table.concat({1, 'b', 2.5}, @text, @index) | table.remove({1, 2, 3}, @index) | " +
		"math.floor(@any) | math.fmod(@number, 7) | math.max(@number, @scalar) | bit.@bitOperation(@number, @index) | " +
		"cjson.encode(@data) | cjson.decode(cjson.encode(@data)) | cjson.decode([=[@json]=]) | cjson.decode([=[@json]=]) | " +
		"cmsgpack.pack(@data, @data) | cmsgpack.unpack(cmsgpack.pack(@data)) | cmsgpack.unpack('@byte@byte\\1\\2abcdefgh') | " +
		"cmsgpack.unpack_limit('\\1\\161a\\2', @index, @index) | struct.pack('@layout', @number, @scalar, 7) | struct.size('@layout') | " +
		"struct.unpack('@layout', '\\2ab\\0@byte@byte\\1\\2abcdefgh\\0', @index) | redis.sha1hex(@any) | redis.error_reply(@scalar) | " +
		"redis.status_reply(@any) | pcall(error, @any) | error(@scalar, @level) | assert(@any, @scalar)",
	"any":     "@scalar | @scalar | nil | false | {} | true",
	"operand": "(@any) | ARGV[1] | redis.none | KEYS",
	"scalar":  "@number | @text | @numeral",
	"number": "0 | 1 | (-1) | 65 | 255 | 0.1 | (-2.5) | (1/3) | 1e14 | 1e15 | 123456789012345678 | (2^31) | (-2^31-1) | (2^53) | (2^63) | " +
		"1e100 | 1e-5 | (1/0) | (-1/0) | 65536 | (-129) | 1700000000123",
	"numeral": "'10' | ' 0x1F ' | '1e3' | '.5' | '5.' | '-7' | '+7' | '010' | '1e' | '1_0' | '0b1' | 'z' | '' | '1 2' | 'inf' | '1e999' | '0x.8p1'",
	"level":   "0 | 1 | 2 | 9",
	"base":    "2 | 10 | 16 | 36 | 1",
	"index":   "1 | 2 | 3 | 0 | -1 | -2 | 9 | -9 | 1.7 | '2' | nil",
	"text":    `'' | 'a' | 'hello world' | 'a=1, b=22;c' | 'f(a(b)c) [x]' | 'aaab' | 'A\0b\n"/\127\200' | ' 50% ^$ '`,
	"pattern": "'@items' | '@items' | '^@items' | '@items$'",
	"items":   "@class | @class@repeat | @class@repeat@items | (@items) | (@items)@items | ()@items | %b() | %f[%w]@items | (.)%1 | @broken",
	"broken":  "a | b | %w | . | ( | ) | [a | %9 | %f",
	"class":   "a | . | %a | %d | %s | %W | %p | %z | %% | [a-c] | [^%s,] | []x] | [%d=] | l",
	"repeat":  "* | + | - | ?",

	"replacement":  "'x' | '<%0>' | '%1%1' | '%2' | '%%' | 5 | {a = 'A', l = false} | string.upper | function(a, b) return b end",
	"flags":        " | 5 | -8 | 08 | + | # | .3 | 10.2 | +.0 | #010 | - 6",
	"verb":         "d | i | u | x | X | o | e | E | f | g | G | s | q | y",
	"bitOperation": "tobit | tohex | bnot | band | bor | bxor | lshift | rshift | arshift | rol | ror | bswap",
	"layout":       "@code | @code@layout | >@layout | !@layout | !2@layout",
	"code":         "b | B | h | H | i | I3 | l | L | f | d | s | c2 | c0 | x | z",
	"data":         "@scalar | @scalar | true | cjson.null | {} | {@data, @data} | {k = @data} | {[3] = @data} | {[30] = 1} | ('x'):rep(300)",
	"json": `1 | -0.5e2 | "a" | "\u00e9\ud83d\ude00\n" | true | null | [] | {} | [@json, @json] | {"k": @json, "l": @json} | [@json] | ` +
		`@json@flaw | @flaw`,
	"flaw": `, | ] | " | \ | "\u12" | "\q" | 0x1 | +1 | 01 | - | 1.e | Inf | nul | : | {1}`,

	"protocol": " | redis.setresp(3) | redis.setresp(2)",
	"result": "@scalar | @any | {@result, @result} | {ok = @any} | {err = @any} | {double = @number} | {big_number = '12'} | " +
		"{map = {k = @result}} | {set = {a = @result}} | {verbatim_string = {format = 'md', string = @text}} | redis.error_reply(@text)",
	"commandCall": shown("@protocol return @wrapped"),
	"wrapped":     "redis.@invoke | redis.@invoke | show{redis.@invoke} | show{pcall(function() return redis.@invoke end)}",
	"invoke":      "call(@arguments) | pcall(@arguments)",
	"arguments": "'GET', KEYS[1] | 'SET', KEYS[1], ARGV[1] | 'set', KEYS[1], @any | 'INCRBY', KEYS[1], @number | 'ECHO', @any | 'TYPE', KEYS[1] | " +
		"'MGET', KEYS[1], 'none' | 'DEL', KEYS[1] | 'RPUSH', KEYS[1], ARGV[1] | 'BLPOP', KEYS[1], 0 | 'ZADD', KEYS[1], @number, 'm' | " +
		"'ZRANGE', KEYS[1], 0, -1, 'WITHSCORES' | 'XRANGE', KEYS[1], '-', '+', 'COUNT', 2 | 'XREAD', 'BLOCK', 0, 'STREAMS', KEYS[1], '$' | " +
		"'SELECT', 1 | 'MULTI' | 'EVAL', 'return 1', 0 | 'GET' | 'NOPE' | 'XINFO', 'NOPE' | 'PING'",
}
