package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// A hookID names a function that the rewriter makes scripts call.
type hookID byte

const (
	hookTick hookID = iota
	hookTurns
	hookWeigh
	hookIndex
	hookStore
	hookStoreGlobal
	hookNewTable
	hookSetItems
	hookConcat
	hookModulo
	hookLoopBound
	hookCount
)

func hookFunctions() map[hookID]builtin {
	return map[hookID]builtin{
		hookTurns:       func(f frame) int { f.spend(prepaidTurns); return 0 },
		hookWeigh:       weigh,
		hookIndex:       func(f frame) int { return f.results(f.index(f.arg(1), f.arg(2))) },
		hookStore:       store,
		hookStoreGlobal: func(f frame) int { f.fail(readOnlyTable); return 0 },
		// The machine's own would start with room for 32 of whatever comes first.
		hookNewTable:  func(f frame) int { return f.results(newTable(4, 1)) },
		hookSetItems:  setItems,
		hookConcat:    concat,
		hookModulo:    arithmeticHook("__mod", modulo),
		hookLoopBound: loopBound,
	}
}

// maxMetaChain is Lua's limit on a chain of __index or __newindex tables.
const maxMetaChain = 100

// metamethod returns a field of a table's metatable, or nil for other values.
func metamethod(value lua.LValue, event string) lua.LValue {
	if table, ok := value.(*lua.LTable); ok {
		if meta, ok := table.Metatable.(*lua.LTable); ok {
			return meta.RawGetString(event)
		}
	}
	return lua.LNil
}

func (f frame) index(object, key lua.LValue) lua.LValue {
	for range maxMetaChain {
		table, ok := object.(*lua.LTable)
		if !ok {
			if object.Type() != lua.LTString {
				f.failMisuse("index", 0, object)
			}
			object = f.stringMeta.RawGetString("__index")
			continue
		}
		if value := rawGet(table, key); !isNil(value) {
			return value
		}
		if object = metamethod(table, "__index"); isNil(object) {
			return lua.LNil
		}
		if object.Type() == lua.LTFunction {
			return f.call(object, table, key)
		}
	}
	f.fail("loop in gettable")
	return nil
}

func store(f frame) int {
	object, key, value := f.arg(1), f.arg(2), f.arg(3)
	for range maxMetaChain {
		table, ok := object.(*lua.LTable)
		if !ok {
			f.failMisuse("index", 0, object)
		}
		if f.isShared(table) {
			f.fail(readOnlyTable)
		}
		object = metamethod(table, "__newindex")
		if isNil(object) || !isNil(rawGet(table, key)) {
			if problem := checkKey(key); problem != "" {
				f.fail("%s", problem)
			}
			f.rawSet(table, key, value)
			return 0
		}
		if object.Type() == lua.LTFunction {
			f.call(object, table, key, value)
			return 0
		}
	}
	f.fail("loop in settable")
	return 0
}

// setItems stores values after the items that a constructor has already stored.
func setItems(f frame) int {
	const firstValue = 4
	table, stored := f.tableArg(), f.intArg(2)+f.intArg(3)
	f.spend(f.argCount() / valuesPerFuel)
	for i := firstValue; i <= f.argCount(); i++ {
		stored++
		table.RawSetInt(stored, f.arg(i))
	}
	return 0
}

func loopBound(f frame) int {
	if f.arg(1).Type() == lua.LTNumber {
		return f.results(f.arg(1))
	}
	bound, ok := toNumber(f.arg(1))
	if !ok {
		f.fail("'for' %s must be a number", f.stringArg(2))
	}
	return f.results(lua.LNumber(bound))
}

func concat(f frame) int {
	text, parts := f.scratch[:0], f.argCount()
	for i := 1; i <= parts; i++ {
		switch part := f.arg(i).(type) {
		case lua.LString:
			f.checkSize(len(text) + len(part))
			text = append(text, part...)
		case lua.LNumber:
			text = appendNumber(text, float64(part))
		default:
			return concatPairwise(f)
		}
	}
	return f.scratchResult(text)
}

// concatPairwise works from the right, as metamethods need.
func concatPairwise(f frame) int {
	right := f.arg(f.argCount())
	for i := f.argCount() - 1; i >= 1; i-- {
		left := f.arg(i)
		leftText, leftOK := toString(left)
		rightText, rightOK := toString(right)
		switch method := eitherMetamethod(left, right, "__concat"); {
		case leftOK && rightOK:
			f.reserve(len(leftText) + len(rightText))
			right = lua.LString(leftText + rightText)
		case !isNil(method):
			right = f.call(method, left, right)
		case leftOK:
			f.failMisuse("concatenate", i, right)
		default:
			f.failMisuse("concatenate", i-1, left)
		}
	}
	return f.results(right)
}

func eitherMetamethod(left, right lua.LValue, event string) lua.LValue {
	if method := metamethod(left, event); !isNil(method) {
		return method
	}
	return metamethod(right, event)
}

// installOperators gives the basic types hidden metatables. They convert strings
// to numbers by Lua's rules, where the machine would read "010" as 8, and they
// name the offending type in errors.
func (e *Engine) installOperators(stringFunctions *lua.LTable) {
	e.stringMeta = e.sharedTable(nil, constants{"__index": stringFunctions})
	misuse := func(action string) lua.LValue {
		return e.hook(func(f frame) int { f.failMisuse(action, 0, f.arg(1)); return 0 })
	}
	misuses := constants{"__call": misuse("call"), "__len": misuse("get length of"), "__unm": misuse(arithmetic)}
	state, basicMeta := e.state(0), e.sharedTable(nil, misuses)
	for _, sample := range []lua.LValue{lua.LNil, lua.LTrue, lua.LNumber(0), e.hooks[hookTick], state, e.jsonNull} {
		state.SetMetatable(sample, basicMeta)
	}

	stringMeta := e.sharedTable(nil, constants{"__index": stringFunctions, "__call": misuses["__call"]})
	for event, operate := range map[string]func(a, b float64) float64{
		"__add": func(a, b float64) float64 { return a + b },
		"__sub": func(a, b float64) float64 { return a - b },
		"__mul": func(a, b float64) float64 { return a * b },
		"__div": func(a, b float64) float64 { return a / b },
		"__pow": math.Pow,
		"__unm": func(a, _ float64) float64 { return -a },
	} {
		stringMeta.RawSetString(event, e.hook(arithmeticHook(event, operate)))
	}
	state.SetMetatable(lua.LString(""), stringMeta)
}

// modulo is Lua's formula. The machine's fmod is slower, and gives -0 for -6 % 3.
// The conversion keeps the compiler from fusing the two operations.
func modulo(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) }

func arithmeticHook(event string, operate func(a, b float64) float64) builtin {
	return func(f frame) int {
		left, right := f.arg(1), f.arg(2)
		if event == "__unm" {
			right = left
		}
		a, leftOK := toNumber(left)
		b, rightOK := toNumber(right)
		if leftOK && rightOK {
			return f.results(f.number(operate(a, b)))
		}
		method := eitherMetamethod(left, right, event)
		if isNil(method) {
			if leftOK {
				f.failMisuse(arithmetic, 1, right)
			}
			f.failMisuse(arithmetic, 0, left)
		}
		return f.results(f.call(method, left, right))
	}
}
