package longdouble

import (
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) Float {
	t.Helper()
	f, ok := Parse([]byte(text))
	if !ok {
		t.Fatalf("refused %q", text)
	}
	return f
}

func TestSumsMatchRedis(t *testing.T) {
	for _, c := range []struct{ a, b, sum string }{
		{"0.1", "0.2", "0.3"},
		{"10.50", "0.1", "10.6"},
		{"5.0e3", "2.0E2", "5200"},
		{"1000", "1.8", "1001.79999999999999999"},
		{"20.5", "1e30", "1000000000000000000024696061952"},
		{"0x10", "0X1.8p1", "19"},
		{".5", "+5.", "5.5"},
		{"010", "0x1e", "40"},
		{"0e99999999999999999999", "-1e-30", "0"},
		{"1e-4940", "-1", "-1"},
	} {
		if got := mustParse(t, c.a).Add(mustParse(t, c.b)).Append(nil); string(got) != c.sum {
			t.Errorf("%s + %s = %s, want %s", c.a, c.b, got, c.sum)
		}
	}
}

func TestSumsThatAreNotFinite(t *testing.T) {
	for _, c := range [][2]string{{"1e4932", "1e4932"}, {"inf", "-Infinity"}, {"1", "-INF"}} {
		if !mustParse(t, c[0]).Add(mustParse(t, c[1])).IsInf() {
			t.Errorf("%s + %s is finite", c[0], c[1])
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{
		"", " 1", "1 ", "1\n", "nan", ".", "1e", "0x", "1p3", "1_0", "0b1", "1/2",
		"1e5000", "1e-5000", "1e99999999999999999999", strings.Repeat("0", maxTextLen+1),
	} {
		if _, ok := Parse([]byte(text)); ok {
			t.Errorf("accepted %.20q", text)
		}
	}
}
