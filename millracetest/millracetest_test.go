package millracetest_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace"
	"github.com/millrace/millrace/millracetest"
)

func start(t *testing.T, directives ...millrace.Directive) (*millracetest.Server, *redis.Client) {
	t.Parallel()
	server := millracetest.Start(t, directives...)
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), ReadTimeout: time.Minute})
	t.Cleanup(func() { client.Close() })
	return server, client
}

func must(t *testing.T, cmd redis.Cmder) {
	t.Helper()
	if cmd.Err() != nil {
		t.Fatal(cmd)
	}
}

func TestKeysExpire(t *testing.T) {
	server, client := start(t)
	pipe := client.Pipeline()
	for i := range 5000 { // more than expire in one turn of the server
		pipe.Set(t.Context(), strconv.Itoa(i), "v", time.Hour)
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []int64{5000, 0} {
		server.Advance(31 * time.Minute)
		if keys, err := client.DBSize(t.Context()).Result(); err != nil || keys != want {
			t.Errorf("%d keys (%v), want %d", keys, err, want)
		}
	}
	if told, now := client.Time(t.Context()).Val(), server.Now(); time.Until(told) < time.Hour/2 || told.After(now.Add(time.Second)) {
		t.Errorf("TIME says %v, and Now %v", told, now)
	}
}

func TestBlockedCommandsTimeOut(t *testing.T) {
	server, client := start(t)
	popped := make(chan error)
	go func() { popped <- client.BLPop(t.Context(), time.Hour, "list").Err() }()
	for blocked := false; !blocked; {
		info := client.Info(t.Context(), "clients")
		must(t, info)
		blocked = strings.Contains(info.Val(), "blocked_clients:1")
	}
	server.Advance(61 * time.Minute)
	if err := <-popped; !errors.Is(err, redis.Nil) {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestSchedulesAndPoliciesFollowTheClock(t *testing.T) {
	server, client := start(t)
	ctx, hour := t.Context(), time.Hour.Milliseconds()
	must(t, client.XGroupCreateMkStream(ctx, "jobs", "g", "$"))
	must(t, client.Do(ctx, "XGROUP", "CONFIG", "jobs", "g", "ACKWAIT", hour, "MAXDELIVER", 2))
	must(t, client.Do(ctx, "XSCHEDULE", "jobs", "IN", hour, "n", 1))
	read := &redis.XReadGroupArgs{Group: "g", Consumer: "c", Streams: []string{"jobs", ">"}, Block: -1}
	for range 2 {
		if early := client.XReadGroup(ctx, read); !errors.Is(early.Err(), redis.Nil) {
			t.Fatalf("before its time: %v", early)
		}
		server.Advance(61 * time.Minute)
		must(t, client.XReadGroup(ctx, read))
	}
	server.Advance(61 * time.Minute)
	if dead := client.XLen(ctx, "jobs:g:dead"); dead.Val() != 1 {
		t.Errorf("want one dead letter: %v", dead)
	}
}

func TestServersAreApart(t *testing.T) {
	_, client := start(t, millrace.Directive{Name: "databases", Value: "2"})
	must(t, client.Set(t.Context(), "key", "v", time.Hour))
	other := millracetest.Start(t)
	other.Advance(2 * time.Hour)
	if err := other.Close(); err != nil {
		t.Fatal(err)
	}
	other.Advance(time.Hour) // returns, although the server has stopped
	must(t, client.Get(t.Context(), "key"))
	if got := client.ConfigGet(t.Context(), "databases").Val()["databases"]; got != "2" {
		t.Errorf("databases is %q, want 2", got)
	}
}

// BenchmarkStart measures a start and a stop.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		if err := millracetest.Start(b).Close(); err != nil {
			b.Fatal(err)
		}
	}
}
