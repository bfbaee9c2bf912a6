package faults

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/redis/resp"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/wire"
)

// A slowServer has a log whose writes and syncs take up to 2 ms each, so that its commits overlap and end out of order.
type slowServer struct {
	*running
	disk  *faultfs.Disk
	stall sync.RWMutex // stops the log while it is locked

	inFlight, overlaps atomic.Int64
}

func startSlow(t *testing.T) *slowServer {
	s := &slowServer{disk: faultfs.New()}
	s.running = mustStart(t, s.disk, func(cfg *config.Config) { cfg.CheckpointSize, cfg.ValueCacheSize = 4<<20, 4<<20 })
	s.disk.Delay(func(op faultfs.Op) {
		if kindOf(op.Path) != "seg" {
			return
		}
		if s.inFlight.Add(1) > 2 { // One may be the next segment's.
			s.overlaps.Add(1)
		}
		defer s.inFlight.Add(-1)
		s.stall.RLock()
		defer s.stall.RUnlock()
		time.Sleep(time.Millisecond + rand.N(time.Millisecond))
	})
	for range 10 { // It finds out that the disk is slow.
		must.Get(s.Do("SET", "quiet", "old"))
	}
	return s
}

func (s *slowServer) dial(t *testing.T) *wire.Conn { return wire.Connect(t, s.server.Addr().String()) }

// number is 0 for a missing key.
func number(reply resp.Reply) int64 {
	n, _ := strconv.ParseInt(reply.Text, 10, 64)
	return n
}

// countersAfter returns what a crash leaves of the writers' counters.
func countersAfter(disk *faultfs.Disk, writers int) (counters []int64, err error) {
	r, err := start(disk, syncAlways)
	if err != nil {
		return nil, err
	}
	for w := range writers {
		reply, failure := r.Do("GET", fmt.Sprint("counter", w))
		counters, err = append(counters, number(reply)), errors.Join(err, failure)
	}
	return counters, errors.Join(err, r.stop())
}

func TestPowerCutAmongOverlappingCommitsKeepsWhatAnyoneHasSeen(t *testing.T) {
	t.Parallel()
	const writers, rounds = 6, 25
	s, rng := startSlow(t), rand.New(rand.NewPCG(*firstSeed, 0))
	var seen [2][writers]atomic.Int64 // by each counter's writer, and by its reader
	type crash struct {
		disk *faultfs.Disk
		seen [writers]int64
	}
	var crashes []crash
	s.disk.Intercept(func(faultfs.Op) error {
		if len(crashes) < 40 && rng.IntN(4) == 0 {
			c := crash{disk: s.disk.Crash(faultfs.Losses()[rng.IntN(len(faultfs.Losses()))], rng)}
			for w := range writers {
				c.seen[w] = max(seen[0][w].Load(), seen[1][w].Load())
			}
			crashes = append(crashes, c)
		}
		return nil
	})
	var clients sync.WaitGroup
	for w := range writers {
		key, writer, reader := fmt.Sprint("counter", w), s.dial(t), s.dial(t)
		clients.Go(func() {
			for range rounds {
				seen[0][w].Store(number(must.Get(writer.Do("INCR", key))))
				time.Sleep(rand.N(time.Millisecond))
			}
		})
		clients.Go(func() {
			for seen[1][w].Load() < rounds {
				seen[1][w].Store(number(must.Get(reader.Do("GET", key))))
				time.Sleep(rand.N(time.Millisecond))
			}
		})
	}
	clients.Wait()
	s.disk.Intercept(nil)
	if s.overlaps.Load() == 0 {
		t.Error("no two commits were in flight at once")
	}
	for i, c := range crashes {
		counters, err := countersAfter(c.disk, writers)
		must.Succeed(t, err)
		for w, count := range counters {
			if count < c.seen[w] {
				t.Fatalf("crash %d has left the counters at %v, after clients had seen %v", i, counters, c.seen)
			}
		}
	}
}

func TestOnlyRepliesThatShowAnUnsyncedWriteWaitForTheDisk(t *testing.T) {
	t.Parallel()
	texts := map[string]string{
		"SCRIPT":  "return redis.call('GET', 'quiet')",
		"LIBRARY": "#!lua name=l\nredis.register_function{function_name='f', callback=function() return 1 end, flags={'no-writes'}}",
	}
	for _, c := range []struct{ write, prompt, held string }{
		{"SET busy new", "PING; WAITAOF 0 0 0; GET quiet; EXISTS missing; SORT_RO list BY nosort GET quiet*; EVAL_RO SCRIPT 1 quiet", "GET busy; MGET quiet busy; DBSIZE; KEYS *"},
		{"SET busy1 new", "LLEN list", "SORT_RO list GET busy*"},
		{"SET quiet new", "GET busy", "EVAL_RO SCRIPT 1 busy"},
		{"DEL busy", "GET quiet", "EXISTS busy"},
		{"RENAME busy moved", "GET quiet", "EXISTS busy; EXISTS moved"},
		{"COPY busy copied", "GET quiet", "GET copied"},
		{"SUNIONSTORE busy set", "SCARD set", "TYPE busy"},
		{"XREADGROUP GROUP g c STREAMS s >", "GET quiet", "XPENDING s g"},
		{"FUNCTION LOAD REPLACE LIBRARY", "PING", "FCALL_RO f 0"},
		{"SWAPDB 0 1", "PING", "GET quiet"},
		{"FLUSHALL", "PING", "GET quiet"},
	} {
		t.Run(c.write, func(t *testing.T) {
			t.Parallel()
			s := startSlow(t)
			words := func(command string) []string {
				args := strings.Fields(command)
				for i, word := range args {
					args[i] = cmp.Or(texts[word], word)
				}
				return args
			}
			for command := range strings.SplitSeq("SET busy old; RPUSH list 1; SADD set 1; XADD s 1-1 f v; XGROUP CREATE s g 0", ";") {
				must.Get(s.Do(words(command)...))
			}
			var waiting []*wire.Conn
			send := func(command string) {
				conn := s.dial(t)
				must.Succeed(t, conn.Send(words(command)...))
				if !s.holdsReply(t, conn) {
					t.Errorf("%s was answered before the sync", command)
				}
				waiting = append(waiting, conn)
			}
			s.stall.Lock()
			resume := sync.OnceFunc(s.stall.Unlock)
			defer resume()
			send(c.write)
			for command := range strings.SplitSeq(c.held, ";") {
				send(command)
			}
			for command := range strings.SplitSeq(c.prompt, ";") {
				s.Must(t, words(command)...)
			}
			resume()
			for _, conn := range waiting {
				must.Get(conn.Receive())
			}
		})
	}
}

func TestAReadOfAColdValueWaitsOnlyForTheWritesThatItShows(t *testing.T) {
	t.Parallel()
	s := startSlow(t)
	s.Must(t, "MSET", "cold1", strings.Repeat("x", 300), "cold2", strings.Repeat("x", 300))
	s.Must(t, "SET", "busy", "old")
	s.Must(t, "CONFIG", "SET", "value-cache-size", "1")
	s.Must(t, "SAVE")
	must.Succeed(t, wire.Poll(func() (bool, error) {
		info, err := s.Do("INFO", "memory")
		return strings.Contains(info.Text, "millrace_cold_keys:3"), err // The key that was changed last stays.
	}))
	writer, reader := s.dial(t), s.dial(t)
	s.stall.Lock()
	defer s.stall.Unlock()
	must.Succeed(t, writer.Send("SET", "busy", "new"))
	if !s.holdsReply(t, writer) {
		t.Error("the write was answered before the sync")
	}
	s.Must(t, "GET", "cold1")
	must.Succeed(t, reader.Send("MGET", "cold2", "busy"))
	must.Succeed(t, wire.Poll(func() (bool, error) {
		info, err := s.Describe(reader)
		return info != nil && info["obl"] != "0", err
	}))
}

func TestACleanStopAnswersTheWritesInFlight(t *testing.T) {
	t.Parallel()
	s := startSlow(t)
	writer := s.dial(t)
	s.stall.Lock()
	time.AfterFunc(50*time.Millisecond, s.stall.Unlock) // No event tells that the server is stopping.
	must.Succeed(t, writer.Send("INCR", "counter"))
	must.Succeed(t, wire.Poll(func() (bool, error) {
		info, err := s.Describe(writer)
		return info["cmd"] == "incr", err
	}))
	must.Succeed(t, s.Send("SHUTDOWN"))
	if reply, err := writer.Receive(); err != nil || reply.Text != "1" {
		t.Errorf("got %v and %v, want the reply to a write that has run", reply, err)
	}
}

// holdsReply waits for a client's first command to run, and reports whether the reply has stayed.
func (s *slowServer) holdsReply(t *testing.T, client *wire.Conn) bool {
	must.Succeed(t, wire.Poll(func() (bool, error) {
		info, err := s.Describe(client)
		return info != nil && info["cmd"] != "NULL", err
	}))
	return must.Get(s.Describe(client))["obl"] != "0" // The turn that ran it is over now.
}
