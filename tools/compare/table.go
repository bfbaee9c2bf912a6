//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
)

// A table writes Markdown, a row at a time.
type table struct{ out io.Writer }

// newTable starts a table whose columns are figures, except for the first few.
func newTable(out io.Writer, textColumns int, titles ...string) table {
	t := table{out}
	fmt.Fprintln(out)
	t.row(titles...)
	fmt.Fprintf(out, "|%s%s\n", strings.Repeat("---|", textColumns), strings.Repeat("--:|", len(titles)-textColumns))
	return t
}

func (t table) row(cells ...string) { fmt.Fprintf(t.out, "| %s |\n", strings.Join(cells, " | ")) }

func code(name string) string { return "`" + name + "`" }
