package keyspace

import (
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/state/codec"
	"github.com/millrace/millrace/internal/state/list"
	"github.com/millrace/millrace/internal/state/text"
)

func TestListAndStringEffectsThatDoNotFitAreRefused(t *testing.T) {
	k := New(nil, Options{})
	k.DB(0).CreateList([]byte("list")).Push(list.Left, []byte("only"))
	k.DB(0).CreateText([]byte("text")).Set([]byte("value"))
	setup := slices.Clone(k.TakeEffects())
	on := func(key string) *codec.Writer { return new(codec.Writer).Byte(opSelect).Size(0).Text(key) }

	for name, effect := range map[string]*codec.Writer{
		"drop too many":          on("list").Byte(opListDropRight).Size(2),
		"set past the end":       on("list").Byte(opListSet).Size(1).Text("x"),
		"insert past the end":    on("list").Byte(opListInsert).Size(2).Text("x"),
		"remove what is absent":  on("list").Byte(opListRemove).Bool(false).Size(1).Text("x"),
		"push without element":   on("list").Byte(opListPushLeft),
		"list effect on strings": on("text").Byte(opListRemove),
		"overwrite too far":      on("text").Byte(opTextOverwrite).Uint(text.MaxLen + 1).Text("x"),
	} {
		follower := New(nil, Options{})
		if err := follower.Apply(setup); err != nil {
			t.Fatal(err)
		}
		if follower.Apply(effect.Buf) == nil {
			t.Errorf("%s was applied", name)
		}
	}
}
