package lua

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

func tableLibrary() library {
	return library{
		"concat":   tableConcat,
		"foreach":  tableForEach,
		"foreachi": tableForEachItem,
		"getn":     func(f frame) int { return f.results(lua.LNumber(f.tableArg().Len())) },
		"insert":   tableInsert,
		"maxn":     tableMaxN,
		"remove":   tableRemove,
		"setn":     func(f frame) int { f.tableArg(); f.fail("'setn' is obsolete"); return 0 },
		"sort":     tableSort,
	}
}

func tableConcat(f frame) int {
	separator, table := f.optionalString(2, ""), f.tableArg()
	first, last := f.optionalInt(3, 1), f.optionalInt(4, table.Len())
	text := f.scratch[:0]
	for i := first; i <= last; i++ {
		item, ok := toString(rawGetInt(table, i))
		if !ok {
			f.fail("invalid value (%s) at index %d in table for 'concat'", typeName(rawGetInt(table, i)), i)
		}
		if i > first {
			text = append(text, separator...)
		}
		f.spend(1)
		f.checkSize(len(text) + len(item))
		text = append(text, item...)
	}
	return f.scratchResult(text)
}

func tableForEach(f frame) int {
	table, visit := f.tableArg(), f.functionArg(2)
	for key, value := range fields(table) {
		if result := f.call(visit, key, value); !isNil(result) {
			return f.results(result)
		}
	}
	return 0
}

func tableForEachItem(f frame) int {
	table, visit := f.tableArg(), f.functionArg(2)
	for i := range table.Len() {
		if result := f.call(visit, lua.LNumber(i+1), rawGetInt(table, i+1)); !isNil(result) {
			return f.results(result)
		}
	}
	return 0
}

func tableInsert(f frame) int {
	table := f.tableArg()
	position := table.Len() + 1
	switch f.argCount() {
	case 2:
	case 3:
		end := position
		position = f.intArg(2)
		for i := end; i > position; i-- {
			f.spend(1)
			f.rawSetInt(table, i, rawGetInt(table, i-1))
		}
	default:
		f.fail("wrong number of arguments to 'insert'")
	}
	f.rawSetInt(table, position, f.arg(f.argCount()))
	return 0
}

func tableRemove(f frame) int {
	table := f.tableArg()
	length := table.Len()
	position := f.optionalInt(2, length)
	if position < 1 || position > length {
		return 0
	}
	f.spend((length - position) / valuesPerFuel)
	removed := f.writable(table).RawGetInt(position)
	for i := position; i < length; i++ {
		table.RawSetInt(i, table.RawGetInt(i+1))
	}
	f.rawSetInt(table, length, lua.LNil)
	return f.results(removed)
}

func tableMaxN(f frame) int {
	var highest lua.LNumber
	for key := range fields(f.tableArg()) {
		f.spend(1)
		if number, ok := key.(lua.LNumber); ok {
			highest = max(highest, number)
		}
	}
	return f.results(highest)
}

// tableSort sorts a copy, so a comparison that changes the table does no harm.
func tableSort(f frame) int {
	table := f.tableArg()
	f.spend(table.Len())
	items := make([]lua.LValue, table.Len())
	for i := range items {
		items[i] = table.RawGetInt(i + 1)
	}
	less := func(i, j int) bool {
		f.spend(1)
		a, aIsString := items[i].(lua.LString)
		if b, ok := items[j].(lua.LString); ok && aIsString {
			return a < b // The VM would compare them a byte at a time.
		}
		return f.stack.LessThan(items[i], items[j])
	}
	if f.given(2) {
		compare := f.functionArg(2)
		less = func(i, j int) bool { return lua.LVAsBool(f.call(compare, items[i], items[j])) }
	}
	sort.Slice(items, less)
	for i, item := range items {
		f.rawSetInt(table, i+1, item)
	}
	return 0
}
