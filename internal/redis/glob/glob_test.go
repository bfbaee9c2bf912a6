package glob

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	// Each pattern has the texts, among these, that Redis's KEYS returns for it.
	texts := []string{"", "a", "b", "A", "ab", "-", "^", "]", `\`, "*"}
	for pattern, want := range map[string]string{
		"":       "''",
		"*":      `'' a b A ab - ^ ] \ *`,
		"**":     `a b A ab - ^ ] \ *`,
		"a*":     "a ab",
		"??":     "ab",
		`\*`:     "*",
		`\`:      `\`,
		"[":      "",
		"[]":     "",
		"[]a]":   "",
		"[^]":    `a b A - ^ ] \ *`,
		"[^a-b]": `A - ^ ] \ *`,
		"[b-a]":  "a b",
		"[a-":    "a -",
		"[a-]":   "a ^ ]",
		`[\]]`:   "]",
		`[\`:     `\`,
	} {
		var got []string
		for _, text := range texts {
			if Match(pattern, text) {
				if text == "" {
					text = "''"
				}
				got = append(got, text)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q matches %q, want %q", pattern, got, want)
		}
	}
}

func TestMatchAgreesWithRegexp(t *testing.T) {
	elements := [][2]string{{"*", ".*"}, {"*", ".*"}, {"?", "."}, {"a", "a"}, {"B", "B"}, {"[a-b]", "[a-b]"}, {"[^a]", "[^a]"}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var pattern, expression, text string
		for range random.IntN(7) {
			element := elements[random.IntN(len(elements))]
			pattern, expression = pattern+element[0], expression+element[1]
		}
		for range 1 + random.IntN(8) {
			text += string("abAB"[random.IntN(4)])
		}
		if want := regexp.MustCompile("^" + expression + "$").MatchString(text); Match(pattern, text) != want {
			t.Fatalf("Match(%q, %q) is not %v", pattern, text, want)
		}
		if want := regexp.MustCompile("(?i)^" + expression + "$").MatchString(text); MatchFold(pattern, text) != want {
			t.Fatalf("MatchFold(%q, %q) is not %v", pattern, text, want)
		}
	}
}

// A matcher that tried every split among the stars would never finish this.
func TestManyStars(t *testing.T) {
	if Match(strings.Repeat("a*", 1000)+"b", strings.Repeat("a", 10000)) {
		t.Error("matched text without a b")
	}
}
