package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

var programs = flag.Int("programs", 750, "Lua programs for each seed")

// TestLuaPrograms checks the language itself: it runs generated programs on both servers and compares what they return.
func TestLuaPrograms(t *testing.T) {
	t.Parallel()
	redis, millrace := wire.Connect(t, servers.Redis(t).Addr()), wire.Connect(t, servers.Millrace(t).Addr())
	const maxReports = 5
	reports := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		g := &gen{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
		for range *programs {
			source, ignored := generateProgram(g)
			outcome := func(c *wire.Conn) string {
				reply, err := c.Do("EVAL", source, "0")
				if err != nil {
					t.Fatalf("seed %d: %q: %v", seed, source, err)
				}
				return ignored.ReplaceAllString(wire.Format(reply), "$1")
			}
			if want, got := outcome(redis), outcome(millrace); got != want {
				t.Errorf("seed %d: %q\nRedis    %s\nMillrace %s", seed, strings.TrimPrefix(source, programPrelude), want, got)
				reports++
			}
			if reports == maxReports {
				return
			}
		}
	}
}

// Syntax errors are worded differently, and an error in an expression of several lines may name another of them.
var (
	syntaxWording   = regexp.MustCompile(`(?s)^.*(Error compiling script).*`)
	wordingAndLines = regexp.MustCompile(syntaxWording.String() + `|user_script:\d+`)
)

// generateProgram returns a script, and the parts of its reply that may differ.
func generateProgram(g *gen) (source string, ignored *regexp.Regexp) {
	if g.percent(15) {
		return tokenGrammar.expand(g, "@program", 0), syntaxWording
	}
	body := programGrammar.expand(g, "@program", g.IntN(5))
	if g.percent(80) {
		return programPrelude + body, syntaxWording
	}
	var scattered strings.Builder
	for word := range strings.SplitSeq(body, " ") {
		scattered.WriteString(word + tokenGrammar.expand(g, "@gap", 0))
	}
	return programPrelude + scattered.String(), wordingAndLines
}

// tokenGrammar makes short programs that exercise the lexer. A few are invalid.
var tokenGrammar = grammar{
	"program": "@gap return@gap{@values}@gap | @gap@gap local x = @literal@gap error('line') | return {@values}--@remark | " +
		"local @word = {@word = @literal}@gap return {@word.@word} | local t = {} function t:@word() return 1 end return t:@word() | " +
		"local function @word(@word, ...) for @word = 1, 2 do return @word end end return @word()",
	"values":  "@literal | @literal,@gap@values | @literal;@gap@values",
	"literal": "tostring(@numeral) | @numeral ..'' | @numeral..'' | '@characters' | \"@characters\" | [[@text]] | [=[@text]=] | [==[@text]==] | #'@characters'",
	"word":    "goto | goto | goto | goto_ | _goto | continue | e1",
	"numeral": "0 | 7 | 010 | 009 | 00.5 | .5 | 5. | 3.25 | 1e2 | 1E+2 | 1e-2 | .5e1 | 5.e1 | 0e0 | 0x10 | 0XaF | 0xe+1 | 0x1p4 | 0x1P-1 | " +
		"0xffffffffffffffffff | 9007199254740993 | 123456789012345678901 | 1e308 | 1e309 | 2^-1e999 | 1e-400 | 1e | 0x | 1.2.3 | 1_0 | 3or 4",
	"characters": "a | @character@characters | @character@characters | @character@characters",
	"character": `b | -- | [[ | ]] | goto | 0x | \n | \a\b\f\r\t\v | \\ | \" | \' | \0 | \65 | \0651 | \255 | \256 | \x41 | \z | \q | \[ | ` +
		"\\@newline | \t | \f | \x00 | \xe9",
	"text":    " | @piece@text | @piece@text | @piece@text",
	"piece":   "x | @newline | @newline | ] | ]= | ]===] | [ | [=[ | -- | ' | \\n | goto | 010 | \v | \xff",
	"newline": "\n | \r | \r\n | \n\r",
	"gap":     "  |   | \t | \f | \v | @newline |  --@remark@newline |  --[[@text]] |  --[==[@text]==]",
	"remark":  " | x | [ | [= | [==x[ | [ [ | ]] | -[[ | ' | \" | \\ | goto | 1e | \xe9",
}

// programPrelude defines note, which records the order of evaluation, and m, which has every metamethod. Their calls
// change variables that the calling expression may be using.
const programPrelude = `local trace = {}
local function show(v, depth)
	if type(v) == 'number' then return v ~= v and 'NaN' or string.format('%.17g', v + 0) end
	if type(v) == 'function' or type(v) == 'table' and depth == 0 then return type(v) end
	if type(v) ~= 'table' then return tostring(v) end
	local fields = {}
	for key, value in pairs(v) do fields[#fields + 1] = show(key, 0) .. '=' .. show(value, depth - 1) end
	table.sort(fields)
	return '{' .. table.concat(fields, ',') .. '}'
end
local function note(...) trace[#trace + 1] = select('#', ...) .. show({...}, 3) return ... end
local a, b, t, u, x, y, kept, meta = 1, '2', {5, 6, k = 7}, {8, k = 9}, false, nil, {}, {}
for _, event in ipairs{'add', 'sub', 'mul', 'div', 'mod', 'pow', 'unm', 'concat', 'len', 'eq', 'lt', 'index', 'newindex', 'call'} do
	meta['__' .. event] = function(...) note(event, ...) a, t, u = (tonumber(a) or 0) + 1, u, t return 3, 4 end
end
local m, m2, o = setmetatable({}, meta), setmetatable({}, meta), {}
function o:echo(...) return ... end
local function none() end
local function report(...)
	for _, f in ipairs(kept) do note(f()) end
	return {show({...}, 3), show({a, b, t, u, x, y}, 3), trace}
end
`

// programGrammar exercises the compiler. So that most programs run to their end, a, b and p hold numbers or numeric
// strings, and t and u hold tables. Only x, y and q hold anything.
var programGrammar = grammar{
	"program": "local function run(p, q, ...) @block\n@block\nreturn p, q, @list end return report(pcall(run, 4, false, 9, nil)) | " +
		"local function run(p, q, ...) local a, b, t, u, x = 2, 3, {1, k = 2}, {3}, 0 @block\nreturn a, b, t, u, x, @list end return report(pcall(run, 1)) | " +
		"local p, q = 2 @block\n@block\nreturn report(p, q, @list)",
	"block": "@assign | @statement | @statement; @block | @statement;\n@block",
	"statement": "@assign | @assign | @assign | note(@list) | @local | @local | do @block end | @loop | @loop | " +
		"if @any then @block end | if @any then @block elseif @any then @block else @block end | if @any then else @block end | " +
		"note(pcall(function(...) @block; error(@number) end, @list)) | note(pcall(function(...) return @risky end)) | " +
		"local function f(p, ...) @block; return @list end note(f(@number, @list)) | " +
		"local function f(n, ...) if n > 0 then return f(n - 1, n, ...) end return ... end note(f(2, @list)) | " +
		"local function f(q, ...) return q, arg end note(f(@list)) | local function f(...) return arg, ... end note(f(@list)) | " +
		"function o.f(q, ...) @block; return q end note(o.f(@list)) | function o:g(...) return self == o, @list end note(o:g(@list)) | " +
		"local f = coroutine.wrap(function(...) note(coroutine.yield(@list)) return @list end) note(f(@list)) note(f(@list))",
	"local": "local @free | local @free, @free = @list | local @free = @any | local @counter = @number | local t = @table | " +
		"local goto = @any note(goto) | local x, y, q = @call",
	"loop": "for p = 1, 2 do @body end | for i = @bound, @bound, @step do note(i) @body end | for p = '2', 1, -1 do @keep p = p + 1 @body end | " +
		"for p, q in ipairs{1, 2} do @body end | for q, x, y, z in next, {7} do @body end | for q in o.echo, 0, @any do @body; do break end end | " +
		"do local n = 0 while n < 2 and (@any or n < 1) do n = n + 1 @body end end | while @any do @body; do break end end | " +
		"do local n = 0 repeat local q = @any n = n + 1 @body until n > 1 or q and @any end | " +
		"do local n = 0 repeat n = n + 1 local z = n @keep until (function() return z > 1 end)() end",
	"body":  "@block | @block; @keep | local q = @any @keep @block | @block; if @any then local x = @any @keep break end | if @any then break end @block",
	"keep":  "kept[#kept + 1] = function() p = p + 1 return p, q, x end",
	"bound": "1 | 2 | 0 | '3' | 1.5 | note(2) | (@number) % 3",
	"step":  "1 | -1 | 2 | '1' | 0.75 | note(-2)",
	"assign": "@counter = @number | @free = @any | @field = @any | @field = @any | @free, @free = @list | @counter, @counter = @number, @number | " +
		"@field, @counter = @any, @number | @counter, @field = @number, @list | @field, @field, @free = @list | t, u = u, t | " +
		"@field, t, @field = @any, @table, @list | @free, @field = @call | u = @table",
	"counter": "a | b | p",
	"free":    "x | y | q",
	"field":   "t.k | u.k | t[@key] | u[@key] | t[@counter] | m[@key] | m.k | note(t)[@key]",
	"key":     "1 | 2 | 'k' | 0 | 51 | 65 | 66 | 1.5 | -1 | true | @counter | @counter | @effect | @effect",
	"effect": "note(@counter) | m.k | m[1] | m(@counter) | (function() a, b, p = b + 1, p, a return 1 end)() | " +
		"(function() t, u, x, q = u, t, q, 2 return 2 end)()",
	"number": "@term | @term | @term | @number @operator @number | (@number @operator @number) | - @number | @number % 3 | @counter % (@effect + 2) | " +
		"@counter @operator @effect | #(@number .. @number) | (@any and @number or @number) | (@term ^ 2) | m / @term | @term ^ m | @term % m",
	"operator": "+ | - | * | +",
	"term": "2 | 5 | 0.5 | '010' | ' 0x2 ' | @counter | @counter | @counter | (@counter) | @effect | @effect | m | #m | select('#', ...) | " +
		"(true and @counter) | (nil or @counter)",
	"any": "@atom | @atom | @number | (@any) | @any and @any | @any or @any | @any and @any or @any | (@any or @any) and @any | not @any | not (@any) | " +
		"@any == @any | @any ~= @any | (@number + 0 @order @number + 0) | (m @order m2) | @free == @effect | (@term .. @term .. @term) | " +
		"@call | (@call) | @table | (@table)[@key] | (function(q, ...) return @any end)(@list)",
	"atom":  "@free | @free | @counter | nil | true | false | 0 | 's' | @field | ... | (...) | m == m2",
	"order": "< | <= | > | >=",
	"call":  "none() | note(@list) | o:echo(@list) | o:echo'x' | note{@fields} | m(@atom) | unpack({1, 2, 3}) | select(2, 0, @list) | ('x'):rep(2)",
	"list":  "@atom | @any | @any | @any, @list | @atom, @list",
	"table": "{} | {@fields} | {@fields} | {@fields,} | {@run, @fields} | {@fields; @run, @fields} | {k = @table}",
	"fields": "@atom | @any | k = @any | goto = @atom | [@key] = @any | [@counter] = @effect | @any, @fields | k = @atom; @fields | " +
		"[@key] = @any, @fields | @counter + @effect, @fields",
	"run": items(48) + " | " + items(49) + " | " + items(50) + " | " + items(64) + " | " + items(100),
	"risky": "@free + @number | @free .. @atom | @free[@key] | @free.k.k | @free(@list) | @free:echo() | #(@free == 1) | - @free | @atom < @atom | " +
		"@counter % @free | {[@free] = @effect, @effect} | {@effect, [0/0] = 1} | missing | t.goto.k",
}

func items(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, ",%d", 100+i)
	}
	return text.String()[1:]
}
