// Package script runs Redis's Lua scripts on gopher-lua's virtual machine.
//
// The machine is used bare. Every library is this package's own, and a script
// is rewritten before it is compiled (see rewriter), so that whatever the
// machine would do unlike Lua 5.1, or without a bound, goes through a hook.
//
// Invariants:
//   - Nothing that a script can change outlives its run. Shared tables are
//     read-only, and every write to a table passes frame.writable.
//   - Every loop, call and large allocation is charged to a budget, so Host.Poll
//     keeps being called, and memory checked, whatever the script does.
//   - A kill, exhausted memory or a panic in the host ends the run. No pcall or
//     coroutine can catch them.
package script

import (
	"math/rand/v2"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/millrace/millrace/internal/resp"
)

// A Host is the server, as one run of a script sees it.
type Host interface {
	// Call runs a command and writes its one reply, which may be an error, in
	// the protocol that reply is set to. The arguments last only for the call.
	Call(args [][]byte, reply *resp.Writer)
	// Permits tells whether the script's user may run a command. An error, such
	// as for an unknown command, is raised in the script.
	Permits(args [][]byte) (bool, error)
	// Log records a message at a level from 0 (debug) to 3 (warning).
	Log(level int, message string)
	// Poll is called over and over during a long script. An error ends the
	// script and is its reply.
	Poll() error
}

// An Engine runs scripts, one at a time.
type Engine struct {
	memoryLimit int

	states     []*lua.LState // the script runs on the first, and each nested pcall on the next
	shared     *lua.Global
	globals    *lua.LTable
	hooks      [hookCount]lua.LValue
	readOnly   *lua.LTable // the hidden metatable that marks a shared table
	globalMeta *lua.LTable // marks globals likewise, and reports missing names
	untouched  *lua.LTable // the hidden metatable that marks a table which may be lent again
	stringMeta *lua.LTable // what scripts see as the metatable of strings
	jsonNull   lua.LValue
	jsonArray  *lua.LTable // the metatable of arrays that cjson marks
	smallInts  [256]lua.LValue
	random     uint64 // the state of math.random

	// Buffers that are reused from one call to the next. None is live while Lua
	// code runs.
	scratch []byte
	args    [][]byte
	reply   resp.Writer

	lender lender
	chunks []*chunk // of the current run, by chunkID
	run
}

// A run is the state that starts afresh for each script.
type run struct {
	host      Host
	budget    budget
	abort     *failure        // once set, the script is only being unwound
	hostPanic *hostPanicError // what caused abort, if the host did
	callers   []*lua.LState   // has the state of each pcall under way, and nil for each coroutine
	callbacks int             // calls from Go into Lua under way in this coroutine
	running   *coroutine
	transfer  []lua.LValue // the values passing in or out of a coroutine
	json      jsonSettings
}

// New returns an engine whose scripts may each hold about memoryLimit bytes,
// and a quarter of that in one string.
func New(memoryLimit int) *Engine {
	e := &Engine{memoryLimit: memoryLimit, chunks: make([]*chunk, firstLoadedChunk)}
	for i := range e.smallInts {
		e.smallInts[i] = lua.LNumber(i)
	}
	e.random = rand.Uint64()
	e.buildSandbox()
	return e
}

// Run runs a script and writes its result to out. If the script fails, Run
// writes nothing and returns the error to reply with.
func (e *Engine) Run(s *Script, host Host, keys, args [][]byte, out *resp.Writer) error {
	e.run = run{host: host, budget: budget{fuel: fuelPerPoll}, json: defaultJSONSettings()}
	e.reply.RESP3 = false
	e.chunks[scriptChunk] = s.chunk
	defer e.release()
	setField(e.globals, "KEYS", e.stringList(keys))
	setField(e.globals, "ARGV", e.stringList(args))

	state := e.state(0)
	state.Push(frame{e, state}.link(s.chunk))
	failed := e.protect(0, 0, 1)
	if e.hostPanic != nil {
		panic(e.hostPanic)
	}
	if failed != nil {
		return failed.reply(s.SHA)
	}
	result := state.Get(1)
	state.SetTop(0)
	return e.writeResult(out, result)
}

// stringList makes a table of strings. Those that it does not hold from an
// earlier run share one allocation.
func (e *Engine) stringList(items [][]byte) *lua.LTable {
	list, size := e.blankList(len(items)), 0
	for i, item := range items {
		if !isText(list.RawGetInt(i+1), item) {
			size += len(item)
		}
	}
	e.budget.spent += len(items)/valuesPerFuel + size/bytesPerFuel
	var text strings.Builder
	text.Grow(size)
	for i, item := range items {
		if !isText(list.RawGetInt(i+1), item) {
			text.Write(item)
			list.RawSetInt(i+1, lua.LString(text.String()[text.Len()-len(item):]))
		}
	}
	return list
}

// release drops what a large run would otherwise pin until the next one.
func (e *Engine) release() {
	const keptBytes, keptStates = 1 << 20, 2
	fuel := e.budget.spent + fuelPerPoll - e.budget.fuel
	e.lender.endRun(fuel)
	if cap(e.scratch) > keptBytes || cap(e.reply.Buf) > keptBytes || fuel > keptBytes/bytesPerFuel {
		e.scratch, e.args, e.reply.Buf = nil, nil, nil
		e.globals.RawSetString("KEYS", lua.LNil)
		e.globals.RawSetString("ARGV", lua.LNil)
	}
	if e.budget.polled {
		e.states = slices.Delete(e.states, min(len(e.states), keptStates), len(e.states))
	}
	clear(e.chunks[scriptChunk:])
	e.chunks = e.chunks[:firstLoadedChunk]
}

const (
	maxCallDepth = 20000   // Lua's own limit
	minCallDepth = 256     // what the most deeply nested pcall is left with
	maxNesting   = 200     // Lua's limit on calls from C
	maxStackSize = 1 << 18 // values
)

// state returns the state for protected calls at a level of nesting. Each has
// its own because on any error the machine closes every open upvalue of the
// state, which would part the caller's closures from its locals.
func (e *Engine) state(nesting int) *lua.LState {
	for len(e.states) <= nesting {
		e.states = append(e.states, nil)
	}
	if e.states[nesting] == nil {
		e.states[nesting] = e.newState(max(maxCallDepth>>nesting, minCallDepth))
	}
	return e.states[nesting]
}

func (e *Engine) newState(callDepth int) *lua.LState {
	state := lua.NewState(lua.Options{
		SkipOpenLibs:     true,
		CallStackSize:    callDepth,
		RegistrySize:     256,
		RegistryGrowStep: maxUnpack,
		RegistryMaxSize:  maxStackSize,
	})
	if e.shared == nil {
		e.shared = state.G
	}
	state.G, state.Env = e.shared, e.globals
	return state
}
