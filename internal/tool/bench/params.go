package bench

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/spf13/pflag"
)

// Params are the dimensions of a workload. One that a workload doesn't use is zero.
type Params struct {
	Clients  int           `json:"clients,omitempty"`  // connections for each role
	Pipeline int           `json:"pipeline,omitempty"` // commands sent in one round trip
	Size     int           `json:"size,omitempty"`     // bytes in an entry or value
	Count    int           `json:"count,omitempty"`    // entries or members that one read asks for
	Items    int           `json:"items,omitempty"`    // keys, members or entries to work on
	Rate     int           `json:"rate,omitempty"`     // commands a second, where they are paced
	Duration time.Duration `json:"duration_ns"`
}

// maxBytesInFlight bounds the memory that unanswered requests take.
const maxBytesInFlight = 1 << 30

// A dimension is one of the integers in Params.
type dimension struct {
	name  string
	value *int
	limit int
	help  string
}

func (p *Params) dimensions() []dimension {
	return []dimension{
		{"clients", &p.Clients, 10_000, "connections for each role, such as producer or worker"},
		{"pipeline", &p.Pipeline, 100_000, "commands sent in one round trip"},
		{"size", &p.Size, 16 << 20, "bytes in an entry or value"},
		{"count", &p.Count, 100_000, "entries or members that one read asks for"},
		{"items", &p.Items, 1<<31 - 1, "keys, members or backlog entries to work on"},
		{"rate", &p.Rate, 1_000_000, "commands a second, in paced workloads"},
	}
}

// AddFlags declares a flag for each parameter, to be passed to Workload.With.
func (p *Params) AddFlags(flags *pflag.FlagSet) {
	for _, d := range p.dimensions() {
		flags.IntVar(d.value, d.name, 0, d.help+" (default: the workload's)")
	}
	flags.DurationVar(&p.Duration, "duration", defaultDuration, "how long to send for")
}

// With returns w with the parameters that are set in overrides, where w uses them.
func (w Workload) With(overrides Params) Workload {
	given := overrides.dimensions()
	for i, d := range w.dimensions() {
		if *d.value != 0 {
			*d.value = cmp.Or(*given[i].value, *d.value)
		}
	}
	w.Duration = cmp.Or(overrides.Duration, w.Duration)
	return w
}

// Scaled returns w with its items multiplied by factor; if it has none, the size of its values.
// Items that are connections stop at MaxConnections.
func (w Workload) Scaled(factor float64) Workload {
	grown := &w.Items
	if w.Items == 0 {
		grown = &w.Size
	}
	*grown = int(math.Ceil(float64(*grown) * factor))
	if w.crowded {
		w.Items = min(w.Items, MaxConnections)
	}
	return w
}

// ValidateScale refuses a factor that is out of range.
func ValidateScale(factor float64) error {
	const largest = 100
	if factor > 0 && factor <= largest {
		return nil
	}
	return fmt.Errorf("scale must be above 0 and at most %d", largest)
}

// Validate refuses parameters that are out of range.
func (p Params) Validate() error {
	for _, d := range p.dimensions() {
		if *d.value < 0 || *d.value > d.limit {
			return fmt.Errorf("%s must be between 1 and %d", d.name, d.limit)
		}
	}
	if p.Duration <= 0 {
		return fmt.Errorf("duration %v is not positive", p.Duration)
	}
	if int64(p.Clients)*int64(max(p.Pipeline, 1))*int64(max(p.Size, entrySize)) > maxBytesInFlight {
		return fmt.Errorf("clients, pipeline and size multiply to more than %d bytes in flight", maxBytesInFlight)
	}
	return nil
}
