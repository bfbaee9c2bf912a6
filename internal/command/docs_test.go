package command

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/redis/synopsis"
	"github.com/millrace/millrace/internal/testkit/doctest"
)

func TestDocs(t *testing.T) {
	groups := map[string][]string{}
	for _, c := range Describe().Top {
		entry := doctest.Code(strings.ToUpper(c.Name))
		var subcommands []string
		for _, sub := range c.Subcommands {
			subcommands = append(subcommands, strings.ToUpper(sub.Name))
		}
		if len(subcommands) > 0 {
			entry += " (" + strings.Join(subcommands, ", ") + ")"
		}
		groups[c.Group] = append(groups[c.Group], entry)
	}
	groups["cluster"] = []string{doctest.Code("READONLY"), doctest.Code("READWRITE")} // the others are only refused

	table := []string{doctest.Header("Group", "Commands")}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		table = append(table, doctest.Row(group, strings.Join(groups[group], ", ")))
	}
	doctest.Check(t, "../../docs/compatibility.md", "commands", strings.Join(table, ""))
}

// leastWords counts the words that a caller can't leave out.
func leastWords(arguments ...synopsis.Argument) int {
	words := 0
	for _, a := range arguments {
		if a.Optional {
			continue
		}
		words += resp.CountTrue(a.Token != "", a.Kind == synopsis.Value)
		if a.Kind == synopsis.OneOf {
			words += leastWords(slices.MinFunc(a.Parts, func(x, y synopsis.Argument) int { return leastWords(x) - leastWords(y) }))
		} else {
			words += leastWords(a.Parts...)
		}
	}
	return words
}

func TestEveryCommandHasHelpThatFitsItsArity(t *testing.T) {
	for _, c := range Describe().All {
		arguments, err := synopsis.Parse(c.Syntax)
		words := 1 + strings.Count(c.FullName, "|") + leastWords(arguments...)
		switch {
		case err != nil:
			t.Errorf("%s %s: %v", c.FullName, c.Syntax, err)
		case c.Summary == "":
			t.Errorf("%s has no summary", c.FullName)
		case len(c.Subcommands) == 0 && c.Group != "cluster" && !c.Accepts(words):
			t.Errorf("%s %s: the shortest form has %d words, but the arity is %d", c.FullName, c.Syntax, words, c.Arity)
		}
	}
}
