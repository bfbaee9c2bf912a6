package apps

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/millrace/millrace/internal/redis/hashslot"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/internal/tool/bench"
	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

// A clusterClient works without pause on a queue under each of some hash tags, with its library's
// default settings, apart from longer timeouts.
//
// A program gets a line for each await, which is "tolerate" if errors are allowed from then on, and the end of
// its input for finish. It answers each with "ok". It reports an error in a line that begins "failed" or "tolerated".
type clusterClient interface {
	// await returns once every queue has done a round that began after the call.
	await(mayFail bool) error
	// finish checks that all that was confirmed is there.
	finish() error
}

func TestClusterClientsCarryOnThroughASplitAMoveAndAKill(t *testing.T) {
	if testing.Short() || *onRedis {
		t.Skip("starts other programs, and a Millrace cluster")
	}
	servers.Build(t)
	nodes := servers.StartSharded(t, 3, 3)
	seed, port := nodes[0], strconv.Itoa(nodes[0].Port)
	tags := []string{bench.Tag(0), bench.Tag(5000), bench.Tag(8000), bench.Tag(16000)} // The split parts the first two.
	clients := map[string]clusterClient{
		"go-redis": startGoClient(t, "go-redis", goRedisSender(t, seed.Addr()), tags),
		"rueidis":  startGoClient(t, "rueidis", rueidisSender(t, seed.Addr()), tags),
	}
	for library, file := range map[string]string{"ioredis": "cluster.mjs", "node-redis": "cluster.mjs", "bullmq": "cluster.mjs", "redis-py": "cluster.py"} {
		clients[library] = startClusterProgram(t, file, append([]string{port, library}, tags...))
	}
	cli, increments := servers.Tool(t, "redis/bin/redis-cli"), 0
	withAll := func(stage string, f func(clusterClient) error) {
		t.Helper()
		began := time.Now()
		for name, client := range clients {
			if err := f(client); err != nil {
				t.Fatalf("%s, %s: %v", name, stage, err)
			}
		}
		increments++
		for _, tag := range tags {
			expectOutput(t, command(t, cli, "-c", "-p", port, "INCRBY", "cli:"+tag, "1000"), fmt.Sprint(1000*increments))
		}
		expectOutput(t, command(t, cli, "--cluster", "check", seed.Addr()), "All nodes agree about slots configuration", "All 16384 slots covered")
		t.Logf("%s: %v", stage, time.Since(began))
	}
	strictly := func(c clusterClient) error { return c.await(false) }
	tolerantly := func(c clusterClient) error { return c.await(true) }
	withAll("at the start", strictly)

	servers.Run(t, 0, "cluster", "split", "0", "--port", port)
	if m := servers.AwaitSettled(t, seed); m.Owner(0).Number != 0 || m.Owner(5000).Number != 3 {
		t.Fatalf("after the split: %+v", m)
	}
	withAll("after the split", strictly)

	nodes = append(nodes, servers.Node(t, servers.ReserveRange(t)))
	servers.Run(t, 0, "cluster", "add", nodes[3].Addr(), "--port", port)
	servers.Run(t, 0, "cluster", "rebalance", "--port", port)
	m := servers.AwaitSettled(t, seed)
	withAll("after the rebalance", strictly)

	withAll("before the kill", tolerantly)
	victim := nodes[1]
	if !slices.ContainsFunc(tags, func(tag string) bool {
		return m.Node(m.Owner(hashslot.OfString(tag)).Members[0].Node).Address == victim.Addr()
	}) {
		t.Fatalf("%s leads no shard: %+v", victim.Addr(), m)
	}
	victim.Kill()
	withAll("after the kill", tolerantly)
	withAll("at the end", clusterClient.finish)
}

type clusterProgram struct {
	input    io.WriteCloser
	output   *bufio.Scanner
	tolerate func(message string)
}

// logOnce returns a function that logs each distinct message of a library.
func logOnce(t *testing.T, library string) func(string) {
	var seen sync.Map
	return func(message string) {
		if _, known := seen.LoadOrStore(message, true); !known {
			t.Logf("%s passed on: %s", library, message)
		}
	}
}

func startClusterProgram(t *testing.T, file string, args []string) clusterClient {
	cmd := program(t, file, args...)
	cmd.Stderr = t.Output()
	p := &clusterProgram{must.Get(cmd.StdinPipe()), bufio.NewScanner(must.Get(cmd.StdoutPipe())), logOnce(t, args[1])}
	must.Succeed(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context has killed it.
	return p
}

func (p *clusterProgram) await(mayFail bool) error {
	_, err := fmt.Fprintln(p.input, map[bool]string{true: "tolerate"}[mayFail])
	return errors.Join(err, p.answer())
}

func (p *clusterProgram) finish() error { return errors.Join(p.input.Close(), p.answer()) }

func (p *clusterProgram) answer() error {
	for p.output.Scan() {
		if message, tolerated := strings.CutPrefix(p.output.Text(), "tolerated "); tolerated {
			p.tolerate(message)
		} else if message == "ok" {
			return nil
		} else {
			return errors.New(message)
		}
	}
	return errors.New("the program has ended")
}

// A sender runs the commands of a stream's worker with one library.
type sender struct {
	create func(key string) error
	add    func(key string) (id string, err error)
	settle func(key, id string) error // reads with BLOCK, and acknowledges
	ids    func(key string) ([]string, error)
}

func goRedisSender(t *testing.T, address string) sender {
	ctx, c := t.Context(), redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{address}, ReadTimeout: wire.Patience})
	t.Cleanup(func() { _ = c.Close() })
	return sender{
		create: func(key string) error { return c.XGroupCreateMkStream(ctx, key, "workers", "0").Err() },
		add: func(key string) (string, error) {
			return c.XAdd(ctx, &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}}).Result()
		},
		settle: func(key, id string) error {
			read := c.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "workers", Consumer: "w", Streams: []string{key, ">"}, Block: time.Second})
			return errors.Join(read.Err(), c.XAck(ctx, key, "workers", id).Err())
		},
		ids: func(key string) (ids []string, _ error) {
			entries, err := c.XRange(ctx, key, "-", "+").Result()
			for _, entry := range entries {
				ids = append(ids, entry.ID)
			}
			return ids, err
		},
	}
}

func rueidisSender(t *testing.T, address string) sender {
	ctx, c := t.Context(), must.Get(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address}}))
	t.Cleanup(c.Close)
	return sender{
		create: func(key string) error {
			return c.Do(ctx, c.B().XgroupCreate().Key(key).Group("workers").Id("0").Mkstream().Build()).Error()
		},
		add: func(key string) (string, error) {
			return c.Do(ctx, c.B().Xadd().Key(key).Id("*").FieldValue().FieldValue("f", "v").Build()).ToString()
		},
		settle: func(key, id string) error {
			read := c.Do(ctx, c.B().Xreadgroup().Group("workers", "w").Block(1000).Streams().Key(key).Id(">").Build())
			return errors.Join(read.Error(), c.Do(ctx, c.B().Xack().Key(key).Group("workers").Id(id).Build()).Error())
		},
		ids: func(key string) (ids []string, _ error) {
			entries, err := c.Do(ctx, c.B().Xrange().Key(key).Start("-").End("+").Build()).AsXRange()
			for _, entry := range entries {
				ids = append(ids, entry.ID)
			}
			return ids, err
		},
	}
}

type goClient struct {
	sender
	queues   []*goQueue
	tolerate func(message string)
	mayFail  atomic.Bool
	failure  atomic.Pointer[error]
	stop     func()
}

type goQueue struct {
	key       string
	confirmed []string
	rounds    atomic.Int64
}

func startGoClient(t *testing.T, library string, send sender, tags []string) clusterClient {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	c := &goClient{sender: send, tolerate: logOnce(t, library), stop: func() { cancel(); running.Wait() }}
	t.Cleanup(c.stop)
	for _, tag := range tags {
		q := &goQueue{key: library + ":" + tag}
		must.Succeed(t, c.create(q.key))
		c.queues = append(c.queues, q)
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				c.doRound(q)
			}
		})
	}
	return c
}

func (c *goClient) doRound(q *goQueue) {
	id, err := c.add(q.key)
	if err == nil {
		q.confirmed = append(q.confirmed, id)
		err = c.settle(q.key, id)
	}
	switch {
	case err == nil:
		q.rounds.Add(1)
	case c.mayFail.Load():
		c.tolerate(err.Error())
	default:
		c.failure.CompareAndSwap(nil, &err)
	}
}

func (c *goClient) await(mayFail bool) (err error) {
	c.mayFail.Store(mayFail)
	for _, q := range c.queues {
		goal := q.rounds.Load() + 2
		err = errors.Join(err, wire.Poll(func() (bool, error) {
			if failure := c.failure.Load(); failure != nil {
				return false, *failure
			}
			return q.rounds.Load() >= goal, nil
		}))
	}
	return err
}

func (c *goClient) finish() error {
	c.stop()
	for _, q := range c.queues {
		stored, err := c.ids(q.key)
		if lost := slices.DeleteFunc(q.confirmed, func(id string) bool { return slices.Contains(stored, id) }); len(lost) > 0 {
			return errors.Join(err, fmt.Errorf("%s has lost %v", q.key, lost))
		}
	}
	return nil
}
