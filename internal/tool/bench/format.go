package bench

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// String lists the dimensions that are in use, as in "clients 16, pipeline 64".
func (p Params) String() string {
	var parts []string
	for _, d := range p.dimensions() {
		if *d.value != 0 {
			parts = append(parts, d.name+" "+FormatCount(float64(*d.value)))
		}
	}
	return strings.Join(parts, ", ")
}

// FormatCount rounds a number that is not negative and separates its thousands.
func FormatCount(n float64) string {
	text := strconv.FormatFloat(n, 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// FormatDuration writes a duration with three significant digits.
func FormatDuration(d time.Duration) string {
	n := float64(d)
	for _, unit := range []string{"ns", "µs", "ms"} {
		if n < 999.5 {
			return fmt.Sprintf("%.3g %s", n, unit)
		}
		n /= 1000
	}
	return fmt.Sprintf("%.3g s", n)
}
