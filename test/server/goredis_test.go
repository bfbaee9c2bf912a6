package server

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func newGoRedis(t *testing.T, options *redis.Options) *redis.Client {
	options.MaxRetries, options.DialerRetries, options.ReadTimeout = -1, 1, wire.Patience
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestGoRedis(t *testing.T) {
	for name, use := range map[string]func(*testing.T, *redis.Client){
		"group": consumerGroup, "recovery": recoverEntries, "watch": contendedWatch, "time-out": readTimesOut,
	} {
		for _, protocol := range []int{2, 3} {
			t.Run(fmt.Sprint(name, "-resp", protocol), func(t *testing.T) {
				t.Parallel()
				addr := servers.InProcess(t, "--requirepass", "sesame")
				use(t, newGoRedis(t, &redis.Options{Addr: addr, Protocol: protocol, Password: "sesame", DB: 2, ClientName: "app"}))
			})
		}
	}
}

// Blocked workers get each entry exactly once between them.
func consumerGroup(t *testing.T, client *redis.Client) {
	const workers, jobs = 4, 200
	ctx := t.Context()
	must(t, client.XGroupCreateMkStream(ctx, "jobs", "g", "$"))
	done := make(chan string)
	for worker := range workers {
		go func() {
			read := &redis.XReadGroupArgs{Group: "g", Consumer: strconv.Itoa(worker), Streams: []string{"jobs", ">"}, Count: 3}
			for streams, err := client.XReadGroup(ctx, read).Result(); err == nil; streams, err = client.XReadGroup(ctx, read).Result() {
				for _, message := range streams[0].Messages {
					done <- fmt.Sprint(message.ID, message.Values["n"], client.XAck(ctx, "jobs", "g", message.ID).Val())
				}
			}
		}()
	}
	want, got := map[string]int{}, map[string]int{}
	for n := range jobs {
		id := must(t, client.XAdd(ctx, &redis.XAddArgs{Stream: "jobs", MaxLen: jobs, Approx: true, Values: []any{"n", n}}))
		want[fmt.Sprint(id, strconv.Itoa(n), 1)]++
	}
	for range jobs {
		select {
		case job := <-done:
			got[job]++
		case <-time.After(wire.Patience):
			t.Fatalf("only %d jobs were done", len(got))
		}
	}
	same(t, got, want)
	group := must(t, client.XInfoGroups(ctx, "jobs"))[0]
	same(t, []int64{group.Pending, group.Lag, group.EntriesRead}, []int64{0, 0, jobs})
}

// go-redis parses the replies of XINFO strictly, by their length and field names.
func recoverEntries(t *testing.T, client *redis.Client) {
	ctx := t.Context()
	if _, err := client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		for _, id := range []string{"1-0", "2-0", "3-0"} {
			tx.XAdd(ctx, &redis.XAddArgs{Stream: "s", ID: id, Values: []string{"id", id}})
		}
		tx.XGroupCreate(ctx, "s", "g", "0")
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	must(t, client.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "g", Consumer: "crashed", Streams: []string{"s", ">"}, Count: 2}))
	must(t, client.XDel(ctx, "s", "1-0"))
	claimed, cursor, err := client.XAutoClaim(ctx, &redis.XAutoClaimArgs{Stream: "s", Group: "g", Consumer: "heir", Start: "0"}).Result()
	same(t, err, nil)
	same(t, cursor, "0-0")
	same(t, claimed, []redis.XMessage{{ID: "2-0", Values: map[string]any{"id": "2-0"}}})

	same(t, must(t, client.XPending(ctx, "s", "g")).Consumers, map[string]int64{"heir": 1})
	same(t, must(t, client.XPendingExt(ctx, &redis.XPendingExtArgs{Stream: "s", Group: "g", Start: "-", End: "+", Count: 9}))[0].RetryCount, 2)
	same(t, must(t, client.XInfoStream(ctx, "s")).MaxDeletedEntryID, "1-0")
	same(t, must(t, client.XInfoStreamFull(ctx, "s", 0)).Groups[0].Pending[0].Consumer, "heir")
	same(t, len(must(t, client.XInfoConsumers(ctx, "s", "g"))), 2)
	same(t, must(t, client.ClientInfo(ctx)).Name, "app")
	same(t, must(t, client.Command(ctx))["xadd"].FirstKeyPos, 1)
	same(t, must(t, client.InfoMap(ctx, "server"))["Server"]["redis_version"], "8.8.0")
}

// Optimistic increments from several connections lose no update.
func contendedWatch(t *testing.T, client *redis.Client) {
	const writers = 30
	ctx := t.Context()
	must(t, client.Set(ctx, "n", 0, 0))
	increment := func(tx *redis.Tx) error {
		n, err := tx.Get(ctx, "n").Int()
		if err == nil {
			_, err = tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "n", n+1, 0).Err() })
		}
		return err
	}
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			err := error(redis.TxFailedErr)
			for errors.Is(err, redis.TxFailedErr) {
				err = client.Watch(ctx, increment, "n")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	same(t, must(t, client.Get(ctx, "n")), strconv.Itoa(writers))
}

func readTimesOut(t *testing.T, client *redis.Client) {
	const block = 50 * time.Millisecond
	start := time.Now()
	err := client.XRead(t.Context(), &redis.XReadArgs{Streams: []string{"s", "$"}, Block: block}).Err()
	if waited := time.Since(start); !errors.Is(err, redis.Nil) || waited < block-time.Millisecond {
		t.Fatalf("got %v after %v", err, waited)
	}
}
