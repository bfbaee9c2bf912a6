//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/tool/bench"
)

// An arena runs workloads on each contender in turn, all by one way.
//
// A run gets new servers, with some exceptions that save time. The rounds of a workload that changes
// nothing share one filling, and a cluster or a server with cold values is emptied instead of being
// started again. A server that is kept comes to rest before another is measured.
type arena struct {
	*comparison
	via      way
	admitted []contender
	kept     map[int]*deployment // by index in admitted
}

func (c *comparison) newArena(via way, contenders []contender) *arena {
	admitted := slices.DeleteFunc(slices.Clone(contenders), func(who contender) bool { return !via.admits(who) })
	return &arena{c, via, admitted, map[int]*deployment{}}
}

func (a *arena) keepsServers() bool {
	return a.via.replicated || a.via.under == sharded || a.via.under == coldValues
}

func (a *arena) needsNewKeys(w bench.Workload, round int) bool {
	if w.ReadOnly {
		return round == 0
	}
	return a.via.under != coldValues
}

// clear removes the servers that were kept.
func (a *arena) clear() (err error) {
	for _, d := range a.kept {
		err = errors.Join(err, d.remove())
	}
	clear(a.kept)
	return errors.Join(err, settleDisk(a.dir))
}

// measure has another contender go first in each round.
func (a *arena) measure(ctx context.Context, w bench.Workload, rounds int) (m measurement, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s by %s: %w", w.Name, a.via.name, err)
		}
		if err != nil || !a.keepsServers() {
			err = errors.Join(err, a.clear())
		}
	}()
	m = measurement{w, make([]series, len(a.admitted))}
	for round := range rounds {
		for turn := range a.admitted {
			i := (round + turn) % len(a.admitted)
			one, err := a.run(ctx, w, i, round)
			if err != nil {
				return measurement{Workload: w}, err
			}
			m.all[i] = series{a.admitted[i], append(m.all[i].samples, one)}
			fmt.Fprintf(a.log, "%s by %s, round %d of %d, %v: %s %s/s\n",
				w.Name, a.via.name, round+1, rounds, a.admitted[i], bench.FormatCount(one.Rate), w.Unit)
		}
	}
	return m, nil
}

func (a *arena) run(ctx context.Context, w bench.Workload, index, round int) (one sample, err error) {
	d := a.kept[index]
	if d == nil {
		if d, err = a.deploy(ctx, a.admitted[index], a.via); err != nil {
			return sample{}, err
		}
		a.kept[index] = d
	}
	if a.needsNewKeys(w, round) {
		err = d.prepare(ctx, w)
	}
	if err == nil {
		one, err = d.sample(ctx, w)
	}
	if err == nil {
		err = a.via.under.check(ctx, d, w)
	}
	switch {
	case err != nil:
		return sample{}, d.explain(ctx, err)
	case w.ReadOnly || a.keepsServers():
		return one, d.awaitRest(ctx)
	}
	return one, a.clear()
}

func (d *deployment) sample(ctx context.Context, w bench.Workload) (sample, error) {
	if f, found := frameworkNamed(w.Name); found {
		return d.sampleFramework(ctx, f, w)
	}
	before, beforeErr := d.cpuTime()
	result, err := d.clients.Measure(ctx, w)
	if err != nil {
		return sample{}, err
	}
	after, afterErr := d.cpuTime()
	peak, peakErr := d.memory(peakResident)
	return sample{result, (after - before) / time.Duration(max(result.Operations, 1)), peak}, errors.Join(beforeErr, afterErr, peakErr)
}
