// Deadletters shows the life of a poison entry. It kills each worker that reads
// it, comes back until it has had three deliveries, and becomes a dead letter.
// The bug is then fixed, and the entry is redriven and handled.
//
// Start a server, then run:
//
//	go run ./examples/go/deadletters -addr 127.0.0.1:6379
//
// It deletes the keys "example:orders" and "example:orders:dead" first.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	stream = "example:orders"
	group  = "pack"
	dead   = "example:orders:dead"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:6379", "the server's address")
	flag.Parse()
	if err := run(*addr, 300*time.Millisecond, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// A shop runs one worker at a time, and starts another whenever it dies.
type shop struct {
	client *redis.Client
	log    *log.Logger
	fixed  atomic.Bool
}

func run(addr string, ackWait time.Duration, out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s := &shop{client: redis.NewClient(&redis.Options{Addr: addr}), log: log.New(out, "", 0)}
	var workers sync.WaitGroup
	defer func() {
		cancel()
		_ = s.client.Close() // which ends the worker's blocking read
		workers.Wait()
	}()

	// The operator sets the policy once. Producers and workers need not know of it.
	if _, err := s.client.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Del(ctx, stream, dead)
		p.XGroupCreateMkStream(ctx, stream, group, "$")
		p.Do(ctx, "XGROUP", "CONFIG", stream, group, "ACKWAIT", ackWait.Milliseconds(), "MAXDELIVER", 3, "DEADLETTER", dead)
		for _, item := range []string{"book", "poison", "lamp"} {
			p.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []string{"item", item}})
		}
		return nil
	}); err != nil {
		return err
	}
	workers.Go(func() { s.supervise(ctx) })
	return s.rescue(ctx)
}

// rescue is the operator again: wait for the dead letter, fix the bug, redrive.
func (s *shop) rescue(ctx context.Context) error {
	letters, err := s.client.XRead(ctx, &redis.XReadArgs{Streams: []string{dead, "0"}, Block: time.Minute}).Result()
	if err != nil {
		return err
	}
	letter := letters[0].Messages[0].Values
	s.log.Printf("dead letter: %s, after %s deliveries to group %s", letter["item"], letter["millrace-deliveries"], letter["millrace-group"])

	s.fixed.Store(true)
	s.log.Print("the bug is fixed; redriving")
	if err := s.client.Do(ctx, "XREDRIVE", dead).Err(); err != nil {
		return err
	}
	for ; ; time.Sleep(10 * time.Millisecond) {
		pending, err := s.client.XPending(ctx, stream, group).Result()
		if err != nil {
			return err
		}
		if pending.Count == 0 {
			s.log.Print("nothing is pending")
			return nil
		}
	}
}

func (s *shop) supervise(ctx context.Context) {
	for n, died := 1, true; died; n++ {
		died = s.runWorker(ctx, fmt.Sprint("worker-", n))
	}
}

func (s *shop) runWorker(ctx context.Context, name string) (died bool) {
	defer func() { died = recover() != nil }()
	err := work(ctx, s.client, name, func(message redis.XMessage) {
		item := fmt.Sprint(message.Values["item"])
		if item == "poison" && !s.fixed.Load() {
			s.log.Printf("%s dies on %s", name, item)
			panic(item)
		}
		s.log.Printf("%s packs %s", name, item)
	})
	if ctx.Err() == nil {
		s.log.Printf("%s stops: %v", name, err)
	}
	return false
}
