// Ordered shows four plain workers that share a queue, and still book each
// account's payments in order, because the group has ORDERBY.
//
// Start a server, then run:
//
//	go run ./examples/go/ordered -addr 127.0.0.1:6379
//
// It deletes the key "example:payments" first.
package main

import (
	"context"
	"errors"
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
	stream   = "example:payments"
	group    = "book"
	workers  = 4
	payments = 5 // for each account
)

var accounts = []string{"ann", "bob", "cat"}

func main() {
	addr := flag.String("addr", "127.0.0.1:6379", "the server's address")
	flag.Parse()
	if err := run(*addr, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type bank struct {
	client *redis.Client
	log    *log.Logger
	booked atomic.Int64
}

func run(addr string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	b := &bank{client: redis.NewClient(&redis.Options{Addr: addr}), log: log.New(out, "", 0)}
	defer b.client.Close()
	if err := b.fill(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	failures := make([]error, workers)
	for i := range workers {
		running.Go(func() { failures[i] = b.work(ctx, fmt.Sprint("worker-", i+1)) })
	}
	running.Wait()
	return errors.Join(failures...)
}

func (b *bank) fill(ctx context.Context) error {
	_, err := b.client.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.Del(ctx, stream)
		p.XGroupCreateMkStream(ctx, stream, group, "$")
		p.Do(ctx, "XGROUP", "CONFIG", stream, group, "ORDERBY", "account", "ACKWAIT", "30s")
		for _, account := range accounts {
			for n := range payments {
				p.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []any{"account", account, "payment", n + 1}})
			}
		}
		return nil
	})
	return err
}

// work knows nothing of order: it reads, books and acknowledges.
func (b *bank) work(ctx context.Context, name string) error {
	read := &redis.XReadGroupArgs{Group: group, Consumer: name, Streams: []string{stream, ">"}, Count: 1, Block: 100 * time.Millisecond}
	for b.booked.Load() < int64(payments*len(accounts)) {
		streams, err := b.client.XReadGroup(ctx, read).Result()
		if errors.Is(err, redis.Nil) {
			continue
		} else if err != nil {
			return err
		}
		entry := streams[0].Messages[0]
		b.log.Printf("%s %s, booked by %s", entry.Values["account"], entry.Values["payment"], name)
		if err := b.client.XAck(ctx, stream, group, entry.ID).Err(); err != nil {
			return err
		}
		b.booked.Add(1)
	}
	return nil
}
