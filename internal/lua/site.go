package lua

import (
	"fmt"
	"strconv"

	lua "github.com/yuin/gopher-lua"
)

// A site is a spot in a script where an error can arise. The VM reports
// only line numbers, so the rewriter gives it the indexes of sites as lines.
type site struct {
	line     int
	operands []variable
}

// A variable says where an operand came from. It is empty for a computed one.
type variable struct{ kind, name string }

func (s site) operand(i int) variable {
	if i >= len(s.operands) {
		return variable{}
	}
	return s.operands[i]
}

const arithmetic = "perform arithmetic on"

// typeError makes the message for an operation on a value of the wrong type.
func (s site) typeError(action string, operand int, valueType string) string {
	if from := s.operand(operand); from.kind != "" {
		return fmt.Sprintf("attempt to %s %s '%s' (a %s value)", action, from.kind, from.name, valueType)
	}
	return fmt.Sprintf("attempt to %s a %s value", action, valueType)
}

func (f frame) failTypeError(action string, operand int, value lua.LValue) {
	f.fail("%s", f.caller(1).typeError(action, operand, typeName(value)))
}

// A place is a site with its chunk. The zero place is anywhere outside scripts.
type place struct {
	chunk *chunk
	site
}

func (p place) prefix() string {
	if p.chunk == nil {
		return ""
	}
	return p.chunk.shortName() + ":" + strconv.Itoa(p.line) + ": "
}

// place looks up the chunk ID and the site that the VM reports as source and line.
func (e *Engine) place(source string, line int) place {
	id, err := strconv.Atoi(source)
	if err != nil || id < scriptChunk || id >= len(e.chunks) || line < 0 || line >= len(e.chunks[id].sites) {
		return place{}
	}
	return place{e.chunks[id], e.chunks[id].sites[line]}
}

// caller returns the current place of the function that is level calls up the stack.
// The stack of a protected call continues in the state that called pcall.
func (f frame) caller(level int) place {
	state, outer := f.stack, f.callers
	for depth := 1; ; depth++ {
		info, ok := state.GetStack(depth)
		if !ok {
			last := len(outer) - 1
			if last < 0 || outer[last] == nil {
				return place{}
			}
			state, outer, depth = outer[last], outer[:last], -1
			continue
		}
		value, _ := state.GetInfo("fSl", info, lua.LNil)
		if function, ok := value.(*lua.LFunction); ok && function.Env == nil {
			continue
		}
		level--
		if level <= 0 {
			return f.place(info.Source, info.CurrentLine)
		}
		if _, more := state.GetStack(depth + 1); info.What == "tail" || (info.What == "main" && more) {
			return place{} // A tail call has replaced its caller.
		}
		f.spend(depth)
	}
}
