//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
)

// A sample is one run of a workload on one server.
type sample struct {
	bench.Result
	cpuPerOperation time.Duration
	peakBytes       int64 // resident, since the server started
}

// A series is a contender's samples of one workload. Its figures are medians, or 0 without samples.
type series struct {
	contender
	samples []sample
}

func middle[T ~int64 | float64](figures []T) T {
	if len(figures) == 0 {
		return 0
	}
	figures = slices.Sorted(slices.Values(figures))
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

func median[T ~int64 | float64](s series, figure func(sample) T) T {
	figures := make([]T, len(s.samples))
	for i, one := range s.samples {
		figures[i] = figure(one)
	}
	return middle(figures)
}

func (s series) rate() float64 { return median(s, func(one sample) float64 { return one.Rate }) }

func (s series) peakBytes() int64 { return median(s, func(one sample) int64 { return one.peakBytes }) }

func (s series) timeEach() time.Duration { return time.Duration(float64(time.Second) / s.rate()) }

func (s series) cpuEach() time.Duration {
	return median(s, func(one sample) time.Duration { return one.cpuPerOperation })
}

func (s series) p50() time.Duration {
	return median(s, func(one sample) time.Duration { return one.Latency.P50 })
}

func (s series) p99() time.Duration {
	return median(s, func(one sample) time.Duration { return one.Latency.P99 })
}

func (s series) p999() time.Duration {
	return median(s, func(one sample) time.Duration { return one.Latency.P999 })
}

// spread is the range of the rates as a part of their median.
func (s series) spread() float64 {
	lowest, highest := s.rate(), s.rate()
	for _, one := range s.samples {
		lowest, highest = min(lowest, one.Rate), max(highest, one.Rate)
	}
	return (highest - lowest) / s.rate()
}

// A measurement is every contender's series of one workload.
type measurement struct {
	bench.Workload
	all []series
}

// of returns the series of a server that is no peer.
func (m measurement) of(name string) series {
	return m.fastest(func(s series) bool { return s.name == name })
}

// rival returns the series of the faster peer with that persistence.
func (m measurement) rival(mode string) series {
	return m.fastest(func(s series) bool { return s.mode == mode })
}

func (m measurement) fastest(among func(series) bool) (best series) {
	for _, s := range m.all {
		if among(s) && s.rate() > best.rate() {
			best = s
		}
	}
	return best
}

// ratio is a server's rate over that of the faster peer, or 0 if either did not run.
func (m measurement) ratio(name, mode string) float64 {
	if rival := m.rival(mode).rate(); rival > 0 {
		return m.of(name).rate() / rival
	}
	return 0
}

func rateOf(s series) string   { return bench.FormatCount(s.rate()) }
func spreadOf(s series) string { return fmt.Sprintf("%.0f%%", 100*s.spread()) }
func memoryOf(s series) string { return formatBytes(s.peakBytes()) }

func durationOf(figure func(series) time.Duration) func(series) string {
	return func(s series) string { return bench.FormatDuration(figure(s)) }
}
