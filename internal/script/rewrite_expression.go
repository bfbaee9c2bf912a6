package script

import (
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// expressions rewrites a list in place.
func (r *rewriter) expressions(list []ast.Expr) []ast.Expr {
	for i, expression := range list {
		list[i] = r.expression(expression)
	}
	return list
}

func (r *rewriter) expression(expression ast.Expr) ast.Expr {
	r.descend(expression)
	defer func() { r.depth-- }()
	var operands []variable
	switch x := expression.(type) {
	case *ast.AttrGetExpr:
		return r.index(x)
	case *ast.TableExpr:
		return r.constructor(x)
	case *ast.StringConcatOpExpr:
		return r.concatenation(x)
	case *ast.FunctionExpr:
		r.optional(func() { r.closure(x) })
		return x
	case *ast.FuncCallExpr:
		return r.call(x)
	case *ast.NumberExpr:
		r.number(x)
	case *ast.StringExpr:
		r.countConstant(x, x.Value)
	case *ast.IdentExpr:
		r.noteUse(x.Value)
		r.countConstant(x, x.Value)
	case *ast.Comma3Expr:
		r.function.usesVarargs = true
	case *ast.LogicalOpExpr:
		r.optional(func() { r.operands(&x.Lhs, &x.Rhs) })
	case *ast.RelationalOpExpr:
		r.operands(&x.Lhs, &x.Rhs)
	case *ast.ArithmeticOpExpr:
		operands = r.operands(&x.Lhs, &x.Rhs)
		if x.Operator == "%" {
			return r.callHook(r.site(x, operands...), hookModulo, x.Lhs, x.Rhs)
		}
	case *ast.UnaryMinusOpExpr:
		operands = r.operands(&x.Expr)
	case *ast.UnaryLenOpExpr:
		operands = r.operands(&x.Expr)
	case *ast.UnaryNotOpExpr:
		r.operands(&x.Expr)
	}
	return at(r.site(expression, operands...), expression)
}

// operands rewrites expressions in place, and returns what they were called.
func (r *rewriter) operands(operands ...*ast.Expr) []variable {
	variables := make([]variable, len(operands))
	for i, operand := range operands {
		variables[i] = r.variable(*operand)
		*operand = r.expression(*operand)
	}
	return variables
}

func (r *rewriter) variable(expression ast.Expr) variable {
	switch x := expression.(type) {
	case *ast.IdentExpr:
		switch r.function.declaring(x.Value) {
		case nil:
			return variable{"global", x.Value}
		case r.function:
			return variable{"local", x.Value}
		}
		return variable{"upvalue", x.Value}
	case *ast.AttrGetExpr:
		if key, ok := x.Key.(*ast.StringExpr); ok {
			return variable{"field", key.Value}
		}
		return variable{"field", "?"}
	}
	return variable{}
}

func (r *rewriter) countConstant(node ast.Expr, text string) {
	r.function.constants[text] = struct{}{}
	if r.lookups += len(r.function.constants); r.lookups > maxLookups {
		panic(syntaxError{node.Line(), "function has too many constants"})
	}
}

// number respells a numeral, since the compiler reads a leading zero as octal.
func (r *rewriter) number(x *ast.NumberExpr) {
	value, ok := parseNumber(x.Value)
	if !ok {
		panic(syntaxError{x.Line(), "malformed number near '" + x.Value + "'"})
	}
	x.Value = strconv.FormatFloat(value, 'f', -1, 64)
	r.countConstant(x, x.Value)
}

func (r *rewriter) call(x *ast.FuncCallExpr) ast.Expr {
	r.calls++
	callee := variable{"method", x.Method}
	if x.Func != nil {
		path := r.builtinPath(x.Func)
		if callee = r.operands(&x.Func)[0]; path != "" {
			x.Func = stringAt(x.Func.Line(), r.standIn+string(rune(hookCount))+path)
		}
		r.expressions(x.Args)
		return at(r.site(x, callee), x)
	}
	r.countConstant(x, x.Method)
	receiver := r.operands(&x.Receiver)[0]
	r.expressions(x.Args)
	return at(r.site(x, callee, receiver), x)
}

// builtinPath returns a name such as "type" or "redis.call" if that is what a
// callee is, or else "". No script can change those, so they are looked up once.
func (r *rewriter) builtinPath(callee ast.Expr) string {
	member, isMember := callee.(*ast.AttrGetExpr)
	if !isMember {
		if global := r.variable(callee); global.kind == "global" && slices.Contains(commonFunctions, global.name) {
			return global.name
		}
		return ""
	}
	key, named := member.Key.(*ast.StringExpr)
	if global := r.variable(member.Object); named && global.kind == "global" && slices.Contains(commonLibraries, global.name) {
		return global.name + "." + key.Value
	}
	return ""
}

var (
	commonFunctions = strings.Fields("ipairs next pairs pcall select tonumber tostring type unpack")
	commonLibraries = strings.Fields("bit cjson cmsgpack math redis string struct table")
)

// index leaves to the machine only the keys that it stores as we do.
func (r *rewriter) index(x *ast.AttrGetExpr) ast.Expr {
	site := r.site(x, r.operands(&x.Object, &x.Key)[0])
	switch key := x.Key.(type) {
	case *ast.StringExpr:
		return at(site, x)
	case *ast.NumberExpr:
		if n, err := strconv.Atoi(key.Value); err == nil && n >= 1 && n <= denseIndexes {
			return at(site, x)
		}
	}
	return r.callHook(site, hookIndex, x.Object, x.Key)
}

func (r *rewriter) concatenation(x *ast.StringConcatOpExpr) ast.Expr {
	const maxParts = 64 // each takes a register
	parts := []*ast.Expr{&x.Lhs}
	last := x
	for len(parts) < maxParts {
		next, ok := last.Rhs.(*ast.StringConcatOpExpr)
		if !ok {
			break
		}
		parts, last = append(parts, &next.Lhs), next
	}
	parts = append(parts, &last.Rhs)
	call := r.callHook(r.site(x, r.operands(parts...)...), hookConcat)
	for _, part := range parts {
		call.Args = append(call.Args, oneValue(*part))
	}
	return call
}

func hasManyValues(expression ast.Expr) bool {
	switch x := expression.(type) {
	case *ast.FuncCallExpr:
		return !x.AdjustRet
	case *ast.Comma3Expr:
		return !x.AdjustRet
	}
	return false
}

func oneValue(expression ast.Expr) ast.Expr {
	switch x := expression.(type) {
	case *ast.FuncCallExpr:
		x.AdjustRet = true
	case *ast.Comma3Expr:
		x.AdjustRet = true
	}
	return expression
}

func (r *rewriter) closure(x *ast.FunctionExpr) {
	site := r.site(x)
	r.closures++
	r.function = &functionScope{outer: r.function, constants: map[string]struct{}{}}
	r.declare(site, x.ParList.Names...)
	if x.ParList.HasVargs {
		r.declare(site, "arg")
	}
	x.Stmts = slices.Insert(r.statements(x.Stmts), 0, r.hookStatement(site, hookTick))
	if x.ParList.HasVargs && !r.function.usesVarargs { // then "arg" holds them
		x.Stmts = slices.Insert(x.Stmts, 1, r.hookStatement(site, hookWeigh, nameAt(site, "arg")))
	}
	r.function = r.function.outer
	at(site, x)
}

// constructor leaves short lists and plain records to the compiler, which
// misplaces the items of mixed tables and of some long ones.
func (r *rewriter) constructor(x *ast.TableExpr) ast.Expr {
	site := r.site(x)
	items, named := 0, 0
	for _, field := range x.Fields {
		if field.Key == nil {
			items++
		} else {
			if _, ok := field.Key.(*ast.StringExpr); ok {
				named++
			}
			field.Key, field.Value = r.expression(field.Key), oneValue(field.Value)
		}
		field.Value = r.expression(field.Value)
	}
	switch len(x.Fields) {
	case 0:
		return r.callHook(site, hookNewTable)
	case named:
		return at(site, x)
	case items:
		if items >= lua.FieldsPerFlush {
			break
		}
		if hasManyValues(x.Fields[items-1].Value) {
			return r.callHook(site, hookWeigh, at(site, x))
		}
		return at(site, x)
	}
	return r.fieldByField(site, x.Fields)
}

// fieldByField builds a table in a function that is called at once.
func (r *rewriter) fieldByField(site int, fields []*ast.Field) ast.Expr {
	create, table := temporaries(site, "table", 1, r.callHook(site, hookNewTable))
	body, items := []ast.Stmt{create}, 0
	for i, field := range fields {
		if field.Key != nil {
			body = append(body, r.hookStatement(site, hookStore, table[0], field.Key, field.Value))
			continue
		}
		if i < len(fields)-1 {
			oneValue(field.Value)
		}
		// The count goes in two parts, to keep the function's constants few.
		body = append(body, r.hookStatement(site, hookSetItems, table[0],
			intAt(site, items&^0xff), intAt(site, items&0xff), field.Value))
		items++
	}
	body = append(body, at(site, &ast.ReturnStmt{Exprs: table}))
	build := &ast.FunctionExpr{ParList: &ast.ParList{}, Stmts: body}
	call := &ast.FuncCallExpr{Func: at(site, build), AdjustRet: true}
	if r.function.usesVarargs {
		build.ParList.HasVargs, call.Args = true, []ast.Expr{at(site, &ast.Comma3Expr{})}
	}
	return at(site, call)
}
