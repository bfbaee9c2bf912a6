// Package differential sends the same random commands to Millrace and to real Redis,
// and compares every reply and, at intervals, all the data.
package differential

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

var (
	familyNames = flag.String("families", "", "generate only these families, separated by commas")
	firstSeed   = flag.Int("seed", 1, "the first seed")
	seeds       = flag.Int("seeds", 2, "how many seeds to run in each setting")
	rounds      = flag.Int("rounds", 0, "rounds for each seed (0: one for each family)")
	steps       = flag.Int("steps", 1000, "commands in each round")
	mutated     = flag.Int("mutate", 15, "the percentage of commands to mutate")
	onRedis     = flag.Bool("redis", false, "put Redis on both sides, to find generators that depend on chance")
)

// stateInterval is the number of commands between comparisons of all data.
const stateInterval = 200

func TestMain(m *testing.M) { servers.Main(m) }

func TestAgainstRedis(t *testing.T) {
	settings := []struct {
		name  string
		flags []string
	}{
		{"default", nil},
		// Nearly every entry and value is cold or packed, and checkpoints never stop.
		{"tiny", []string{"--block-size", "128", "--cache-size", "512", "--value-cache-size", "1", "--checkpoint-size", "1024"}},
	}
	if testing.Short() {
		*seeds = 1 // With fewer steps, a restart would end the only interval of packing.
	}
	for stream, setting := range settings {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprintf("%s-%d", setting.name, seed), func(t *testing.T) {
				t.Parallel()
				r := newRunner(t, setting.flags, rand.New(rand.NewPCG(uint64(seed), uint64(stream))))
				r.transcript.rerun = fmt.Sprintf("go test ./test/differential -run /%s -seed %d -seeds 1 -rounds %d -steps %d -mutate %d -families=%s",
					setting.name, seed, *rounds, *steps, *mutated, *familyNames)
				r.packs = slices.Contains(setting.flags, "--value-cache-size") && !*onRedis
				r.runRounds()
				if r.packs && !r.hasPacked && *familyNames == "" && *rounds == 0 {
					t.Error("no value was ever packed")
				}
			})
		}
	}
}

// A runner chooses what a pair sends.
type runner struct {
	pair
	random     *rand.Rand
	families   [][]form
	background []form
	prepare    []string

	packs, hasPacked bool // see alternatePacking
}

func newRunner(t *testing.T, flags []string, random *rand.Rand) *runner {
	r := &runner{pair: pair{t: t, rules: allRules()}, random: random, background: background().compile()}
	for _, f := range selectedFamilies(t) {
		r.families, r.prepare = append(r.families, f.compile()), append(r.prepare, f.prepare...)
	}
	// Otherwise what an ACKED trim removes depends on where Redis's nodes end.
	oneNode := []string{"--stream-node-max-bytes", "0", "--stream-node-max-entries", "0"}
	r.redis.Process = servers.Redis(t, oneNode...)
	if *onRedis {
		r.millrace.Process = servers.Redis(t, oneNode...)
	} else {
		r.millrace.Process = servers.Millrace(t, flags...)
	}
	r.transcript.add("only resp2")
	r.transcript.add(strings.TrimSpace("# Millrace ran with: " + wire.Join(flags)))
	r.reconnect()
	return r
}

func selectedFamilies(t *testing.T) []family {
	all := families()
	if *familyNames == "" {
		return all
	}
	var selected []family
	for name := range strings.SplitSeq(*familyNames, ",") {
		i := slices.IndexFunc(all, func(f family) bool { return f.name == name })
		if i < 0 {
			t.Fatalf("no family is called %q", name)
		}
		selected = append(selected, all[i])
	}
	return selected
}

// runRounds gives each family rounds in which it prevails, because an even mix destroys keys before they grow.
func (r *runner) runRounds() {
	count := *rounds
	if count == 0 {
		count = len(r.families)
	}
	for round := range count {
		for step := range *steps {
			r.step(r.families[round%len(r.families)])
			if step%stateInterval == stateInterval-1 {
				r.compareState()
				r.alternatePacking(step / stateInterval)
			}
			if step == *steps/2 {
				r.restart()
			}
		}
		r.restart()
		r.run(r.sessions[0], []string{"FLUSHALL"}, false)
	}
}

// alternatePacking lets values stay in memory for every other interval, in which idle ones are packed.
func (r *runner) alternatePacking(interval int) {
	if r.packs {
		r.hasPacked = r.hasPacked || !strings.Contains(r.ask(&r.millrace, 0, "INFO", "memory").Text, "millrace_values_packed:0\r")
		r.check(r.ask(&r.millrace, 0, "CONFIG", "SET", "value-cache-size", strconv.Itoa(interval%2)).Err())
	}
}

func (r *runner) step(prevailing []form) {
	s := r.sessions[r.random.IntN(len(r.sessions))]
	g := &gen{Rand: r.random, inMulti: s.inMulti}
	g.ask = func(args ...string) resp.Reply { return r.ask(&r.redis, s.db, args...) }
	switch {
	case s.parked != nil && g.percent(5):
		r.release(s)
	case s.parked != nil:
		r.step(prevailing)
	case s.inMulti && g.percent(25):
		r.run(s, []string{"EXEC"}, false)
	default:
		args, parks := r.generate(g, prevailing)
		r.run(s, args, parks && s != r.sessions[0])
	}
}

func (r *runner) generate(g *gen, prevailing []form) (args []string, parks bool) {
	for {
		forms := prevailing
		if g.percent(2) {
			forms = r.background
		} else if g.percent(25) {
			forms = r.families[g.IntN(len(r.families))]
		}
		f := weighted(g, forms)
		g.args = nil
		f.expand(g)
		args, parks = g.args, f.parks
		for chance := *mutated; g.percent(chance); chance = 25 {
			args, parks = g.mutate(args, f.keywords), false
		}
		rule := r.rules.find(args)
		if vetoed := rule.veto != nil && rule.veto(g, args) || g.inMulti && rule.follows(args); !vetoed {
			return args, parks
		}
	}
}

func weighted(g *gen, forms []form) form {
	var chosen form
	total := 0
	for _, f := range forms {
		total += f.weight
		if f.weight > 0 && g.IntN(total) < f.weight {
			chosen = f
		}
	}
	return chosen
}

// restart brings Millrace back from its log after kill -9, or from the checkpoint of a clean stop.
func (r *runner) restart() {
	for _, s := range r.sessions {
		if s.parked != nil {
			r.release(s)
		}
	}
	r.transcript.add("restart")
	switch crash := r.random.IntN(3) > 0; {
	case *onRedis:
	case crash:
		r.millrace.Kill()
		r.millrace.Start()
	default:
		r.millrace.Stop()
		r.millrace.Start()
	}
	r.reconnect()
	r.compareState()
}

func (r *runner) reconnect() {
	r.connect()
	for _, line := range r.prepare {
		args, err := wire.Split(line)
		r.check(err)
		r.run(r.sessions[0], args, false)
	}
}
