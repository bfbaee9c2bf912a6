package synopsis

import (
	"strings"
	"testing"
)

// outline writes a tree as kind:TOKEN:name(parts){flags}, leaving out what is empty.
func outline(arguments []Argument) string {
	var texts []string
	for _, a := range arguments {
		text := a.Token
		switch a.Kind {
		case Value:
			text = strings.TrimPrefix(text+":"+a.Name, ":")
		case OneOf, Block:
			text = strings.TrimPrefix(text+":"+string(a.Kind), ":") + "(" + outline(a.Parts) + ")"
		case Literal:
		}
		if flags := a.Flags(); len(flags) > 0 {
			text += "{" + strings.Join(flags, ",") + "}"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, " ")
}

func TestParse(t *testing.T) {
	for syntax, want := range map[string]string{
		"":                                  "",
		"key [COUNT count]":                 "key COUNT:count{optional}",
		"key field value [field value ...]": "key block(field value){multiple}",
		"[section [section ...]]":           "section{optional,multiple}",
		"[arg ...]":                         "arg{optional,multiple}",
		"[WEIGHTS weight [weight ...]]":     "WEIGHTS:weight{optional,multiple}",
		"[GET pattern [GET pattern ...]]":   "GET:pattern{optional,multiple,multiple_token}",
		"[LIMIT offset count] <* | id>":     "LIMIT:block(offset count){optional} oneof(* id)",
		"[NX | EX seconds]":                 "oneof(NX EX:seconds){optional}",
		"[FULL [COUNT count]]":              "FULL:block(COUNT:count{optional}){optional}",
		"[<MAXLEN | MINID> [= | ~] limit]":  "block(oneof(MAXLEN MINID) oneof(= ~){optional} limit){optional}",
	} {
		if arguments, err := Parse(syntax); err != nil || outline(arguments) != want {
			t.Errorf("%s: got %s, %v; want %s", syntax, outline(arguments), err, want)
		}
	}
	for _, syntax := range []string{"[a", "a]", "<a]", "a | b", "[]", "<a | >", "a ..."} {
		if _, err := Parse(syntax); err == nil {
			t.Errorf("%s: no error", syntax)
		}
	}
}
