package script

import (
	"encoding/binary"

	lua "github.com/yuin/gopher-lua"
)

const (
	usualSize     = 16  // of the data that decoders gather on the stack
	maxLentSize   = 32  // items or fields
	maxShapeBytes = 512 // of a record's names
	maxLentTables = 1024
	// maxLenderFuel bounds the memory that the tables' old values keep alive.
	maxLenderFuel = (16 << 20) / bytesPerFuel
)

// A lender supplies the small tables that arguments, replies and decoded data
// become. The machine takes two maps and many allocations to make a record, yet
// scripts get the same shapes in run after run, and mostly only read them. So a
// table that was left untouched is filled again in a later run.
//
// Such a table has Engine.untouched as its hidden metatable, until its first write.
type lender struct {
	lists   [maxLentSize + 1]shelf // by length
	records map[string]*shelf      // by shape: the names, in order
	tables  int                    // on all shelves
	runs    int
	fuel    int // spent by those runs
	shape   []byte
}

// A shelf holds tables with the same keys.
type shelf struct {
	tables []*lua.LTable
	lent   int // how many of them are out in the run inRun
	inRun  int
}

// A field is one of a record's. A nil value removes an earlier field of its name.
type field struct {
	name  string
	value lua.LValue
}

// endRun takes back every table. Now and then it drops them all, which also
// makes room for the shapes of newer scripts.
func (l *lender) endRun(fuel int) {
	l.runs++
	if l.fuel += fuel; l.fuel > maxLenderFuel {
		*l = lender{}
	}
}

// borrow returns a table that this run has not had yet.
func (e *Engine) borrow(s *shelf, items, fields int) *lua.LTable {
	if s.inRun != e.lender.runs {
		s.inRun, s.lent = e.lender.runs, 0
	}
	if s.lent == len(s.tables) {
		if e.lender.tables == maxLentTables {
			return newTable(items, fields)
		}
		s.tables = append(s.tables, nil)
		e.lender.tables++
	}
	table := s.tables[s.lent]
	if table == nil || !hasMetatable(table, e.untouched) {
		table = newTable(items, fields)
		table.Metatable, s.tables[s.lent] = e.untouched, table
	}
	s.lent++
	return table
}

// blankList returns a table whose items, from 1 to length, the caller must all
// set: they may be an earlier run's.
func (e *Engine) blankList(length int) *lua.LTable {
	if length > maxLentSize {
		return newTable(length, 0)
	}
	return e.borrow(&e.lender.lists[length], length, 0)
}

func (e *Engine) list(items []lua.LValue) *lua.LTable {
	table := e.blankList(len(items))
	for i, item := range items {
		table.RawSetInt(i+1, item)
	}
	return table
}

func (e *Engine) record(fields ...field) *lua.LTable {
	var table *lua.LTable
	room := max(len(fields), 1) // with none, the machine would later make room for 32
	if s := e.lender.shelfFor(fields); s != nil {
		table = e.borrow(s, 0, room)
	} else {
		table = newTable(0, room)
	}
	for _, field := range fields {
		setField(table, field.name, field.value)
	}
	return table
}

// shelfFor returns nil for a record that is not to be kept.
func (l *lender) shelfFor(fields []field) *shelf {
	if len(fields) > maxLentSize {
		return nil
	}
	shape := l.shape[:0]
	for _, field := range fields {
		if len(shape)+len(field.name) > maxShapeBytes {
			return nil
		}
		header := 2 * len(field.name)
		if isNil(field.value) { // it takes no place in the order of the keys
			header++
		}
		shape = append(binary.BigEndian.AppendUint16(shape, uint16(header)), field.name...)
	}
	l.shape = shape
	s := l.records[string(shape)]
	if s == nil && l.tables < maxLentTables {
		if l.records == nil {
			l.records = map[string]*shelf{}
		}
		s = &shelf{}
		l.records[string(shape)] = s
	}
	return s
}

// setField spares the machine a write that would change nothing, which costs
// it three times as much as a read.
func setField(table *lua.LTable, name string, value lua.LValue) {
	if value != table.RawGetString(name) || value == lua.LNumber(0) { // 0 equals -0
		table.RawSetString(name, value)
	}
}

// isText tells whether a value is already the given string, which then need not be boxed.
func isText[Text string | []byte](value lua.LValue, text Text) bool {
	old, ok := value.(lua.LString)
	return ok && string(old) == string(text)
}
