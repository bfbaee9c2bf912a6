package config

import (
	"strconv"
	"strings"
)

// A Description tells a person about one directive.
type Description struct {
	Names   []string // the current name, then older ones
	Syntax  string
	Default string // as one would write it
	Help    string
	Live    bool // CONFIG SET can change it
	Shared  bool // for all members of a cluster
}

// A Topic is a titled list of directives.
type Topic struct {
	Title      string
	Directives []Description
}

// Topics describes the directives that have an effect.
func Topics() []Topic {
	var topics []Topic
	for _, s := range Default().sections() {
		topics = append(topics, Topic{s.title, describe(s.directives)})
	}
	return topics
}

func describe(directives []directive) []Description {
	descriptions := make([]Description, len(directives))
	for i, d := range directives {
		initial := d.value.get()
		if d.value.syntax == "SIZE" {
			initial = withUnit(initial)
		}
		descriptions[i] = Description{
			Names:   strings.Fields(d.name),
			Syntax:  d.value.syntax,
			Default: initial,
			Help:    d.help,
			Live:    d.traits&(startOnly|protected|hidden) == 0,
			Shared:  d.traits&shared != 0,
		}
	}
	return descriptions
}

// withUnit rewrites a number of bytes in the largest unit that divides it.
func withUnit(bytes string) string {
	n, _ := strconv.ParseInt(bytes, 10, 64)
	for _, unit := range []string{"gb", "mb", "kb"} {
		if n > 0 && n%sizeUnits[unit] == 0 {
			return strconv.FormatInt(n/sizeUnits[unit], 10) + unit
		}
	}
	return bytes
}
