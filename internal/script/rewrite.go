package script

import (
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

// A rewriter turns a syntax tree into one that gopher-lua compiles and runs as
// Lua 5.1 would the original. It has three jobs:
//
//   - It calls a hook for each operation that needs a check: functions and loops
//     spend fuel, and concatenation, table writes and computed indexing are calls.
//   - It avoids forms that the compiler gets wrong. Each is noted where it is
//     handled, and has a case in the tests.
//   - It replaces line numbers with sites.
type rewriter struct {
	hoister
	standIn   string // starts each string constant that link replaces; see standInUse
	gotoAlias string // is what normalizeTokens has made of the name goto
	sites     []site
	function  *functionScope
	depth     int
	lookups   int // how many comparisons the compiler may need to place constants
	closures  int // met so far, as are breaks
	breaks    int
	calls     int // each of which spends fuel; those that may be skipped do not count
}

type functionScope struct {
	outer       *functionScope
	locals      []string
	constants   map[string]struct{}
	usesVarargs bool
	loops       int
}

// declaring returns the function in which a name is a local, or nil.
func (s *functionScope) declaring(name string) *functionScope {
	for s != nil && !slices.Contains(s.locals, name) {
		s = s.outer
	}
	return s
}

const (
	maxSyntaxDepth = 1000
	maxLocals      = 200
	// The compiler finds a constant by linear search. This allows it a second or so.
	maxLookups = 200_000_000
)

func newRewriter(standIn string) *rewriter {
	return &rewriter{standIn: standIn, gotoAlias: "goto" + standIn, sites: []site{{line: 1}}}
}

func (r *rewriter) unalias(name string) string {
	if name == r.gotoAlias {
		return "goto"
	}
	return name
}

// site registers a site, and returns the line number that stands for it.
func (r *rewriter) site(node ast.PositionHolder, operands ...variable) int {
	r.sites = append(r.sites, site{node.Line(), operands})
	return len(r.sites) - 1
}

func at[Node ast.PositionHolder](site int, node Node) Node {
	node.SetLine(site)
	node.SetLastLine(site)
	return node
}

func (r *rewriter) descend(node ast.PositionHolder) {
	if r.depth++; r.depth > maxSyntaxDepth {
		panic(syntaxError{node.Line(), "chunk has too many syntax levels"})
	}
}

func (r *rewriter) declare(site int, names ...string) {
	if r.function.outer == nil {
		for _, name := range names {
			r.declared[name]++
		}
	}
	if r.function.locals = append(r.function.locals, names...); len(r.function.locals) > maxLocals {
		panic(syntaxError{r.sites[site].line, "function has more than 200 local variables"})
	}
}

func (r *rewriter) callHook(site int, hook hookID, args ...ast.Expr) *ast.FuncCallExpr {
	r.calls++
	callee := stringAt(site, r.standIn+string(rune(hook)))
	return at(site, &ast.FuncCallExpr{Func: callee, Args: args, AdjustRet: true})
}

func (r *rewriter) hookStatement(site int, hook hookID, args ...ast.Expr) ast.Stmt {
	return at(site, &ast.FuncCallStmt{Expr: r.callHook(site, hook, args...)})
}

func stringAt(site int, text string) ast.Expr { return at(site, &ast.StringExpr{Value: text}) }
func nameAt(site int, name string) ast.Expr   { return at(site, &ast.IdentExpr{Value: name}) }
func intAt(site, n int) ast.Expr              { return at(site, &ast.NumberExpr{Value: strconv.Itoa(n)}) }

func doAt(site int, body ...ast.Stmt) ast.Stmt { return at(site, &ast.DoBlockStmt{Stmts: body}) }

// temporaries declares n locals with names that no script can spell, and
// returns expressions that read them.
func temporaries(site int, label string, n int, values ...ast.Expr) (ast.Stmt, []ast.Expr) {
	names, reads := make([]string, n), make([]ast.Expr, n)
	for i := range n {
		names[i] = "(" + label + strconv.Itoa(i)
		reads[i] = nameAt(site, names[i])
	}
	return at(site, &ast.LocalAssignStmt{Names: names, Exprs: values}), reads
}

// block rewrites statements in a scope of their own.
func (r *rewriter) block(statements []ast.Stmt) {
	scope := len(r.function.locals)
	r.statements(statements)
	r.function.locals = r.function.locals[:scope]
}

// statements rewrites a list in place.
func (r *rewriter) statements(statements []ast.Stmt) []ast.Stmt {
	for i, statement := range statements {
		r.descend(statement)
		statements[i] = r.statement(statement)
		r.depth--
	}
	return statements
}

// loopBody makes every turn spend fuel, if need be with the help of a statement
// that has to come before the loop. It leaves the body's locals in scope, for
// the caller to drop.
func (r *rewriter) loopBody(statements []ast.Stmt, site int) (before, body []ast.Stmt) {
	calls := r.calls
	if r.statements(statements); r.calls > calls {
		return nil, landing(site, statements)
	}
	// Counting down takes the machine half as long as a call.
	declare, counter := temporaries(site, "turns", 1, intAt(site, 1))
	turns := counter[0]
	set := func(value ast.Expr) ast.Stmt {
		return at(site, &ast.AssignStmt{Lhs: []ast.Expr{turns}, Rhs: []ast.Expr{value}})
	}
	prepay := at(site, &ast.IfStmt{
		Condition: at(site, &ast.RelationalOpExpr{Operator: "<=", Lhs: turns, Rhs: intAt(site, 1)}),
		Then:      []ast.Stmt{r.hookStatement(site, hookTurns), set(intAt(site, prepaidTurns+1))},
	})
	countDown := set(at(site, &ast.ArithmeticOpExpr{Operator: "-", Lhs: turns, Rhs: intAt(site, 1)}))
	return []ast.Stmt{declare}, slices.Insert(statements, 0, ast.Stmt(prepay), countDown)
}

// landing starts a loop's body with a harmless instruction. The compiler goes
// astray if it jumps back to a jump, as in "if false", or to a nil local.
func landing(site int, body []ast.Stmt) []ast.Stmt {
	declare, _ := temporaries(site, "landing", 1)
	return slices.Insert(body, 0, doAt(site, declare))
}

// landingCondition is landing for the condition that a while loop jumps back to.
func landingCondition(site int, condition ast.Expr) ast.Expr {
	if _, endless := condition.(*ast.TrueExpr); endless {
		return condition
	}
	holds := at(site, &ast.RelationalOpExpr{Operator: "<=", Lhs: intAt(site, 1), Rhs: intAt(site, 1)})
	return at(site, &ast.LogicalOpExpr{Operator: "and", Lhs: holds, Rhs: condition})
}

// optional rewrites code that may not run.
func (r *rewriter) optional(rewrite func()) {
	calls := r.calls
	rewrite()
	r.calls = calls
}

func (r *rewriter) statement(statement ast.Stmt) ast.Stmt {
	site, hasEnd := r.site(statement), statement.LastLine() != 0
	switch s := at(site, statement).(type) {
	case *ast.AssignStmt:
		return r.assignment(site, s.Lhs, s.Rhs)
	case *ast.FuncDefStmt:
		return r.definition(site, s)
	case *ast.LocalAssignStmt:
		r.local(site, s, hasEnd)
	case *ast.FuncCallStmt:
		s.Expr = r.expression(s.Expr)
	case *ast.DoBlockStmt:
		r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition = r.expression(s.Condition)
		r.optional(func() { r.block(s.Then); r.block(s.Else) })
	case *ast.ReturnStmt:
		r.expressions(s.Exprs)
	case *ast.BreakStmt:
		if r.breaks++; r.function.loops == 0 {
			panic(syntaxError{r.sites[site].line, "no loop to break"})
		}
	case *ast.WhileStmt, *ast.RepeatStmt, *ast.NumberForStmt, *ast.GenericForStmt:
		r.optional(func() { statement = r.loop(site, s) })
	default: // Labels came after Lua 5.1.
		panic(syntaxError{r.sites[site].line, "unexpected symbol near ':'"})
	}
	return statement
}

// local keeps "local function f", in which f sees itself, apart from
// "local f = function". The parser marks only the first with its last line, and
// the compiler takes both for it unless a second value follows.
func (r *rewriter) local(site int, s *ast.LocalAssignStmt, recursive bool) {
	if recursive {
		r.declare(site, s.Names...)
		r.expressions(s.Exprs)
		return
	}
	if r.expressions(s.Exprs); len(s.Exprs) == 1 {
		if _, ok := s.Exprs[0].(*ast.FunctionExpr); ok {
			s.Exprs = append(s.Exprs, at(site, &ast.NilExpr{}))
		}
	}
	r.declare(site, s.Names...)
}

func (r *rewriter) definition(site int, s *ast.FuncDefStmt) ast.Stmt {
	target := s.Name.Func
	if target == nil {
		line := r.sites[site].line
		target = at(line, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: stringAt(line, s.Name.Method)})
		s.Func.ParList.Names = append([]string{"self"}, s.Func.ParList.Names...)
	}
	return r.assignment(site, []ast.Expr{target}, []ast.Expr{s.Func})
}

// assignment evaluates everything into temporaries first. The compiler would
// compute straight into a local that is still needed, as in "a, b = b, a".
func (r *rewriter) assignment(site int, targets, values []ast.Expr) ast.Stmt {
	evaluate, results := temporaries(site, "value", len(targets), values...)
	var before []ast.Stmt
	var deferred []*ast.Expr // Lua reads a target's locals only when it stores.
	evaluateNow := func(operand *ast.Expr) {
		declare, reads := temporaries(site, "operand"+strconv.Itoa(len(before)), 1, *operand)
		before, *operand = append(before, declare), reads[0]
	}
	stores := make([]ast.Stmt, len(targets))
	for i, target := range targets {
		store := &stores[len(targets)-1-i] // Lua assigns from right to left.
		switch target := target.(type) {
		case *ast.AttrGetExpr:
			site := r.site(target, r.operands(&target.Object, &target.Key)[0])
			call := r.callHook(site, hookStore, target.Object, target.Key, results[i])
			for j, operand := range call.Args[:2] {
				if _, constant := operand.(*ast.StringExpr); constant || r.isLocal(operand) {
					deferred = append(deferred, &call.Args[j])
				} else {
					evaluateNow(&call.Args[j])
				}
			}
			*store = at(site, &ast.FuncCallStmt{Expr: call})
		case *ast.IdentExpr:
			for _, operand := range deferred {
				if local, ok := (*operand).(*ast.IdentExpr); ok && local.Value == target.Value {
					evaluateNow(operand) // The earlier target needs the old value.
				}
			}
			r.noteUse(target.Value)
			r.pinned[target.Value] = true
			if r.variable(target).kind == "global" {
				*store = r.hookStatement(site, hookStoreGlobal)
			} else {
				*store = at(site, &ast.AssignStmt{Lhs: []ast.Expr{at(site, target)}, Rhs: results[i : i+1]})
			}
		default:
			panic(syntaxError{r.sites[site].line, "syntax error near '='"})
		}
	}
	r.expressions(values)
	return doAt(site, append(append(before, evaluate), stores...)...)
}

func (r *rewriter) loop(site int, loop ast.Stmt) ast.Stmt {
	scope, closures, breaks := len(r.function.locals), r.closures, r.breaks
	r.function.loops++
	var before []ast.Stmt
	switch s := loop.(type) {
	case *ast.WhileStmt:
		s.Condition = landingCondition(site, r.expression(s.Condition))
		before, s.Stmts = r.loopBody(s.Stmts, site)
	case *ast.RepeatStmt:
		before, s.Stmts = r.loopBody(s.Stmts, site)
		s.Condition = r.expression(s.Condition)
	case *ast.NumberForStmt:
		s.Init, s.Limit = r.loopBound(site, s.Init, "initial value"), r.loopBound(site, s.Limit, "limit")
		if s.Step != nil {
			s.Step = r.loopBound(site, s.Step, "step")
		}
		r.declare(site, s.Name)
		before, s.Stmts = r.loopBody(s.Stmts, site)
	case *ast.GenericForStmt:
		// The compiler does not pad a list of fewer than three values with nil.
		before = make([]ast.Stmt, 1)
		before[0], s.Exprs = temporaries(site, "iterator", 3, r.expressions(s.Exprs)...)
		r.declare(site, s.Names...)
		s.Stmts = landing(site, r.statements(s.Stmts)) // each turn calls the iterator
	}
	r.function.loops--
	r.function.locals = r.function.locals[:scope]
	if r.closures > closures && r.breaks > breaks {
		before = append(before, closeUpvaluesOnExit(site)...)
	}
	return doAt(site, append(before, loop)...)
}

// closeUpvaluesOnExit returns statements that make the block they start close
// its upvalues. A break does not close those of the inner blocks it leaves.
func closeUpvaluesOnExit(site int) []ast.Stmt {
	declare, captured := temporaries(site, "captured", 1)
	body := []ast.Stmt{at(site, &ast.ReturnStmt{Exprs: captured})}
	capture, _ := temporaries(site, "closure", 1, at(site, &ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: body}))
	return []ast.Stmt{declare, capture}
}

// loopBound lets a numeric string, such as ARGV[1], bound a loop.
func (r *rewriter) loopBound(site int, bound ast.Expr, role string) ast.Expr {
	if _, ok := bound.(*ast.NumberExpr); ok {
		return r.expression(bound)
	}
	return r.callHook(site, hookLoopBound, r.expression(bound), stringAt(site, role))
}
