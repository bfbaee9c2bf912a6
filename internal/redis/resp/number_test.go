package resp

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestDoublesPrintAsInRedis(t *testing.T) {
	// Each argument of ZADD, with the reply of Redis 8.8 to ZSCORE.
	for _, c := range [][2]string{
		{"1e17", "100000000000000000"}, {"4.7e18", "4.7e+18"}, {"1e23", "99999999999999990000000"},
		{"-4611686018427387904", "-4611686018427387904"}, {"4611686018427388928", "4611686018427389000"},
		{"1234567890123456789012345", "1.2345678901234568e+24"}, {"1.23456789012e19", "12345678901199999000"},
		{"0.000001", "0.000001"}, {"0.0000001", "1e-7"}, {"1.5e-5", "0.000015"}, {"1.5e-6", "1.5e-6"},
		{"0.0012345678", "0.0012345678"}, {"0.00012345678", "1.2345678e-4"},
		{"1234.5678901234", "1234.5678901234"}, {"12345.678901234", "1.2345678901234e+4"},
		{"14.4014818", "14.401481800000001"}, {"870384985738097.2", "870384985738097.3"},
		{"5e-324", "5e-324"}, {"1.7976931348623157e308", "1.7976931348623157e+308"},
		{"0x10", "16"}, {"0X.8p-1", "0.25"}, {"+5", "5"}, {"5.", "5"}, {"00012", "12"}, {"0e999", "0"},
		{"-Inf", "-inf"}, {"infinity", "inf"},
	} {
		f, ok := ParseFloat([]byte(c[0]))
		if got := string(AppendFloat(nil, f)); !ok || got != c[1] {
			t.Errorf("%s prints as %s (parsed: %v), want %s", c[0], got, ok, c[1])
		}
	}
}

func TestUnderflowIsJudgedAsInRedis(t *testing.T) {
	for text, want := range map[string]bool{
		"2e-324": true, "1e-342": true, "0.1e-341": true, "123456789e-342": true, "-1e-330": true,
		"9e-343": false, "10e-343": false, "1.0e-342": false, "0x1p-1080": false, "1e-99999999999999999999": false,
	} {
		if f, ok := ParseFloat([]byte(text)); ok != want || f != 0 {
			t.Errorf("%s reads as %v, accepted: %v", text, f, ok)
		}
	}
}

func TestBadDoublesAreRefused(t *testing.T) {
	for _, text := range []string{"nan", "0x", "0x1p", "0x1_0", "infi", ".", "+-5", "1e", "1 ", " "} {
		_, strict := ParseFloat([]byte(text))
		if _, loose := ParseLooseFloat([]byte(text)); strict || loose {
			t.Errorf("%q is accepted: strictly %v, loosely %v", text, strict, loose)
		}
	}
	for text, want := range map[string]float64{"": 0, "\t1": 1, "1\x00x": 1, "1e400": math.Inf(1), "1e-400": 0} {
		_, strict := ParseFloat([]byte(text))
		if got, loose := ParseLooseFloat([]byte(text)); strict || !loose || got != want {
			t.Errorf("%q is accepted strictly %v, loosely %v as %v", text, strict, loose, got)
		}
	}
}

func TestPrintedDoublesReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		f := math.Float64frombits(random.Uint64())
		text := AppendFloat(nil, f)
		if got, ok := ParseFloat(text); !math.IsNaN(f) && (!ok || got != f || len(text) > 25) {
			t.Fatalf("%v prints as %s, which reads as %v", f, text, got)
		}
	}
}
