package script

import (
	"runtime"
	"runtime/metrics"

	lua "github.com/yuin/gopher-lua"
)

// A unit of fuel is one turn of a loop, one call, or so much data handled.
const (
	fuelPerPoll   = 2000
	bytesPerFuel  = 64
	valuesPerFuel = 4
	prepaidTurns  = 32 // what a loop that may call nothing pays for at once
)

// A budget paces the checks that a long script undergoes. A short one never
// runs out of its first fuel, and so pays for none.
type budget struct {
	fuel       int // left until the next poll
	spent      int // before the last poll
	polled     bool
	heapLimit  int // the heap's size at the first poll, plus the script's allowance
	collectsAt int
}

// tick is the hook at the top of every function.
func (e *Engine) tick(state *lua.LState) int {
	state.Panic = panicWithoutTrace // each protected call resets it
	frame{e, state}.spend(1)
	return 0
}

// weigh is the hook that charges for a table that the machine has filled with
// any number of values. It returns its argument.
func weigh(f frame) int {
	if table, ok := f.arg(1).(*lua.LTable); ok {
		f.spend(table.Len() / valuesPerFuel)
	}
	return f.results(f.arg(1))
}

func (f frame) spend(fuel int) {
	if f.budget.fuel -= fuel; f.budget.fuel < 0 {
		f.poll()
	}
}

// reserve is called before making a string of the given size.
func (f frame) reserve(size int) {
	f.checkSize(size)
	f.spend(size / bytesPerFuel)
}

// checkSize fails if a string has grown too long.
func (f frame) checkSize(size int) {
	if size > f.maxString() {
		f.fail("not enough memory: a string may hold at most %d bytes", f.maxString())
	}
}

func (e *Engine) maxString() int { return e.memoryLimit / 4 }

func (f frame) poll() {
	f.budget.spent += fuelPerPoll - f.budget.fuel
	f.budget.fuel = fuelPerPoll
	var killed error
	f.inHost(func() { killed = f.host.Poll() })
	if killed != nil {
		f.stop(killed.Error())
	}
	if f.budget.overdrawn(f.memoryLimit) {
		f.stop("ERR not enough memory: the script has passed its limit")
	}
}

// overdrawn tells whether the live heap has grown by more than the allowance.
// The machine keeps no account of its own, so this goes by the process's.
func (b *budget) overdrawn(allowance int) bool {
	if !b.polled {
		b.polled, b.heapLimit = true, heapSize()+allowance
		b.collectsAt = b.heapLimit
		return false
	}
	if heapSize() < b.collectsAt {
		return false
	}
	runtime.GC()
	live := heapSize()
	// The margin keeps a script just under its limit from collecting at every poll.
	b.collectsAt = max(b.heapLimit, live+allowance/4)
	return live > b.heapLimit
}

func heapSize() int {
	sample := [1]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample[:])
	return int(sample[0].Value.Uint64())
}
